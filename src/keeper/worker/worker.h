/* The worker carries out its monitor's commands, each on a thread of its own. It decides nothing
 * about the VM's life: the monitor says when to start, pause, save and end. */
#pragma once

/* dir is what worker_confine gave. */
_Noreturn void worker_serve(int dir);
