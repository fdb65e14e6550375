#ifndef PINLEDGER_PYTHON_FRAMES_H
#define PINLEDGER_PYTHON_FRAMES_H

#include <pinledger/pinledger.h>

#ifdef __cplusplus
extern "C" {
#endif

/* The stack source for this thread's Python frames. It needs no GIL. It leaves out the files whose
 * names start with the text `hidden_prefix`, unless that is empty. */
size_t read_python_frames(pinledger_frame* frames, size_t most, void* hidden_prefix);

#ifdef __cplusplus
}
#endif

#endif
