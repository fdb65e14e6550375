/* Regions: large, contiguous ranges of pinned memory, such as a KV cache.
 * Statuses and messages are as in <pinledger/pinledger.h>. Every function may be called from any
 * thread, except that pinledger_region_destroy must be the last call on its region. */
#ifndef PINLEDGER_REGION_H
#define PINLEDGER_REGION_H

#include <pinledger/pinledger.h>

#ifdef __cplusplus
extern "C" {
#endif

/* NOLINTNEXTLINE(modernize-use-using, readability-identifier-naming) */
typedef struct pinledger_region pinledger_region;

/* Makes a region of `bytes`, above 0, under the pool's owner, budget and books. It is aligned to
 * 2 MiB, and new memory is zero. `options` is "key=value,...", or NULL:
 *
 *   name=TEXT       Shares the memory with the node's other regions of that name, user and
 *                   PINLEDGER_DIR, which must have the same size. Up to 64 bytes.
 *   stride=SIZE     Promises that no copy crosses a multiple of SIZE from the start. The region is
 *                   then pinned in parts, and other threads' CUDA calls run in between.
 *   hugetlb=WHEN    `never` (the default), `prefer` or `require` the node's hugetlb pages.
 *   background=yes  Returns at once, and pins on a thread of its own. Most failures then show in
 *                   pinledger_region_wait, and the pressure callback runs on that thread.
 *
 * On failure *out is NULL, and nothing is left behind. Fails as pinledger_alloc does; with
 * BAD_OPTION; with INVALID_ARGUMENT if the name has another size; or with SYSTEM_ERROR if the name
 * can't be shared. It is not for host callbacks. */
PINLEDGER_API int pinledger_region_create(pinledger_pool* pool, size_t bytes, uint32_t tag,
                                          const char* options, pinledger_region** out);

/* Returns 0 once the region is pinned, or WOULD_WAIT if it is not within `timeout_ms`. A negative
 * timeout has no limit. If pinning has failed, it returns that failure, or CANCELLED, each time;
 * the region then has no memory, but must still be destroyed. In a forked child it is FORKED. */
PINLEDGER_API int pinledger_region_wait(pinledger_region* region, int64_t timeout_ms);

/* Stops the pinning, and returns when its memory is given back. That can wait for running kernels.
 * A region that is pinned already stays so. The end of the pool cancels too. NULL is ignored. */
PINLEDGER_API void pinledger_region_cancel(pinledger_region* region);

/* NULL until the region is pinned. All three return 0 for NULL. */
PINLEDGER_API void* pinledger_region_data(const pinledger_region* region);
PINLEDGER_API size_t pinledger_region_size(const pinledger_region* region);
/* The share of the work that is done, from 0 to 1. It is 1 only once the region is pinned. */
PINLEDGER_API double pinledger_region_progress(const pinledger_region* region);

/* Cancels, unpins and unmaps. End all copies first. It can wait for running kernels, so it is not
 * for host callbacks. A region may outlive its pool. NULL is ignored, and so is a call in a forked
 * child. */
PINLEDGER_API void pinledger_region_destroy(pinledger_region* region);

#ifdef __cplusplus
}
#endif

#endif
