#pragma once

/* A thread that ends the keeper when its VM exits, or its guest halts or breaks the protocol. Its
 * argument is the keeper. */
void *keeper_watch_vm(void *keeper);
