/* The dialler's process serves one gateway after another: it makes their connections, keeps the
 * network log, and gets them certificates from the monitor. */
#pragma once

/* dir is what dialler_confine gave. */
_Noreturn void dialler_serve(int dir);
