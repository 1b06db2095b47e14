/* A conversation on the terminal. */
#ifndef INGOT_CMD_RUN_CHAT_H
#define INGOT_CMD_RUN_CHAT_H

#include "run/engine.h"

/* Starts the engine and chats until the input ends. `opening`, unless empty, is the user's first
 * message. Returns the exit code. */
int chat_run(run_engine *engine, ingot_text opening);

#endif
