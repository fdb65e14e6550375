/* The pool that stands in for other allocators. The CUDA header, the C++ adapters and the Python
 * package all use it, so a process has one set of books for them.
 * Statuses, messages and thread safety are as in <pinledger/pinledger.h>. */
#ifndef PINLEDGER_DROP_IN_POOL_H
#define PINLEDGER_DROP_IN_POOL_H

#include <pinledger/pinledger.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Made on first use, from "name=drop-in,backing=auto,fork=share,on_busy_gpu=grow" and
 * PINLEDGER_OPTIONS. It never ends, and a forked child gets its own.
 * Fails as pinledger_pool_create does. */
PINLEDGER_API int pinledger_drop_in_pool(pinledger_pool** out);

/* For <pinledger/cuda_drop_in.h>: a block of that pool, tagged "file:line" and aligned as CUDA
 * aligns it. A failure other than NO_DRIVER is also logged. `file` must not be NULL. */
PINLEDGER_API int pinledger_drop_in_alloc(size_t bytes, const char* file, int line, void** out);

/* For the same header: pinledger_free_after_all_work. FOREIGN_POINTER means that the pointer is
 * another allocator's, and is no misuse. Other failures are also logged. It never makes the pool.
 */
PINLEDGER_API int pinledger_drop_in_free(void* block);

#ifdef __cplusplus
}
#endif

#endif
