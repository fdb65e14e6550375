/* The C API of pinledger.
 *
 * Each function that returns int returns 0 on success, else a pinledger_status, and then leaves a
 * message for pinledger_last_error(). A call that fails on bad input changes nothing.
 * Every function may be called from any thread at any time, except that pinledger_pool_destroy
 * must be the last call on its pool. A NULL pool, name or output is INVALID_ARGUMENT, unless a
 * function allows it. In a forked child an inherited pool ignores frees, unpins and its destroy,
 * and refuses all else but pinledger_find_block with FORKED. */
#ifndef PINLEDGER_PINLEDGER_H
#define PINLEDGER_PINLEDGER_H

#include <stddef.h> /* NOLINT(modernize-deprecated-headers): this is C */
#include <stdint.h> /* NOLINT(modernize-deprecated-headers) */

#include <pinledger/status.h>

#ifdef __cplusplus
extern "C" {
#endif

/* NOLINTBEGIN(modernize-use-using, modernize-redundant-void-arg, readability-identifier-naming) */

struct CUstream_st; /* cudaStream_t and CUstream point to this */
typedef struct pinledger_pool pinledger_pool;

/* A pool's books. At rest, reserved = live + padding + pending + free. */
typedef struct pinledger_stats {
  uint64_t reserved_bytes;      /* in slabs and pinned ranges */
  uint64_t live_bytes;          /* what callers asked for and have not freed */
  uint64_t padding_bytes;       /* added to live blocks by rounding */
  uint64_t pending_bytes;       /* freed, but a stream or a graph may still work on them */
  uint64_t free_bytes;          /* ready for reuse */
  uint64_t unreleased_bytes;    /* given back to the driver, yet still held by the kernel */
  uint64_t budget_bytes;        /* the most that reserved + unreleased may be */
  uint64_t peak_reserved_bytes; /* since the pool began, or since the peaks were reset */
  /* Exact for one thread. Each further one can put it off by 256 KiB, or by 64 MiB while it
   * allocates and frees more than 50,000 times a second, and for a second after that. */
  uint64_t peak_live_bytes;
  uint64_t live_blocks;
  uint64_t slabs;
  uint64_t allocations; /* this and all below count up for the life of the pool */
  uint64_t frees;
  uint64_t failures; /* allocations, reservations and pins that found no memory */
  uint64_t declines; /* the same for allocations that would not wait; not among the failures */
  uint64_t misuses;  /* calls refused for a bad pointer, tag or size */
  uint64_t pins;
  uint64_t unpins;
  uint64_t total_pinned_bytes; /* the sum over all pins */
  uint64_t pin_nanoseconds;
  uint64_t unpin_nanoseconds;
  uint64_t unchecked_unpins;      /* those that the kernel gave no means to check */
  uint64_t fallbacks;             /* pageable slabs made in place of pinned ones */
  uint64_t resets;                /* of the owner, such as by cudaDeviceReset */
  uint64_t stream_failures;       /* streams that reported an error while blocks waited for them */
  uint64_t total_allocated_bytes; /* the sum over all allocations, as asked for */
} pinledger_stats;

/* The ledger beside the kernel. */
typedef struct pinledger_audit_result {
  uint64_t reserved_bytes;
  uint64_t resident_bytes; /* of the same slabs, by the kernel; valid if resident_known */
  uint64_t unreleased_bytes;
  uint64_t resident_known; /* 0 if procfs could not be read */
} pinledger_audit_result;

/* Makes a pool from "key=value,..." (NULL for the defaults), overridden by PINLEDGER_OPTIONS.
 * Pins nothing and makes no context. Fails with BAD_OPTION or NO_DRIVER, or with SYSTEM_ERROR
 * if the file of its group or its record can't be made. */
PINLEDGER_API int pinledger_pool_create(const char* options, pinledger_pool** out);

/* Ends the pool. It waits up to `wait_timeout` for pending blocks, and releases the slabs, which
 * can wait for running kernels, so it is not for host callbacks. Blocks that are still live are
 * logged by tag and stay valid until the process ends. NULL is ignored. A pool that
 * pinledger_pool_create did not make is refused with INVALID_ARGUMENT. */
PINLEDGER_API int pinledger_pool_destroy(pinledger_pool* pool);

/* The process-wide pool, made on first use from PINLEDGER_OPTIONS. It never ends, and a forked
 * child gets its own. Fails as pinledger_pool_create does. */
PINLEDGER_API int pinledger_default_pool(pinledger_pool** out);

/* The tag with this name, of 1 to 127 bytes. Tag 0 is "untagged". A pool has up to 1,024 tags;
 * further names share the tag "overflow". */
PINLEDGER_API int pinledger_tag(pinledger_pool* pool, const char* name, uint32_t* out);

/* The same, for memory that is meant to be kept: its bytes never count as aged. The name
 * stays long-lived for good, unless it has to share "overflow". */
PINLEDGER_API int pinledger_long_lived_tag(pinledger_pool* pool, const char* name, uint32_t* out);

/* From now on, what this thread allocates from the pool with tag 0 gets `tag`; 0 ends that.
 * `previous`, unless it is NULL, gets the one to put back. Fails with UNKNOWN_TAG. */
PINLEDGER_API int pinledger_set_thread_tag(pinledger_pool* pool, uint32_t tag, uint32_t* previous);

/* A block aligned to 256 bytes, with unspecified contents. Zero bytes give NULL and success.
 * When memory is short it may release spare slabs, call the pressure callback, and wait up to
 * `wait_timeout` for pending blocks. On failure *out is NULL.
 * Fails with OVER_BUDGET, OUT_OF_MEMORY, PIN_REFUSED, NO_DRIVER, DRIVER_ERROR or EXITING; with
 * BAD_OPTION if `device` names no GPU; with SYSTEM_ERROR if the group's file can't be locked; and
 * for bad input with UNKNOWN_TAG or SIZE_OVERFLOW. In a host callback it can't pin. */
PINLEDGER_API int pinledger_alloc(pinledger_pool* pool, size_t bytes, uint32_t tag, void** out);

/* The same, aligned to a power of two up to 2 MiB. Any other is INVALID_ARGUMENT. */
PINLEDGER_API int pinledger_alloc_aligned(pinledger_pool* pool, size_t bytes, size_t alignment,
                                          uint32_t tag, void** out);

/* As pinledger_alloc, but it never waits for a stream or for another thread's pin, never unpins
 * and calls no callback. It may pin, and fails with WOULD_WAIT where that must wait its turn. The
 * driver can still hold up its look at pending blocks while another thread pins. */
PINLEDGER_API int pinledger_try_alloc(pinledger_pool* pool, size_t bytes, uint32_t tag, void** out);

/* The same, aligned as by pinledger_alloc_aligned. */
PINLEDGER_API int pinledger_try_alloc_aligned(pinledger_pool* pool, size_t bytes, size_t alignment,
                                              uint32_t tag, void** out);

/* Frees a block. It never pins, unpins or waits for a stream, and is safe in a host callback.
 * Unlike cudaFreeHost it does not wait for the GPU: declare unfinished work with pinledger_use.
 * NULL is ignored. Fails with DOUBLE_FREE, FOREIGN_POINTER or INTERIOR_POINTER. */
PINLEDGER_API int pinledger_free(pinledger_pool* pool, void* block);

/* Declares that `stream` works on a live block. After its free, the block is not reused until the
 * stream has passed all that was queued before that free. The stream must exist until the free.
 * If the stream is capturing, this declares only the graph's work, and the graph holds the block
 * for as long as it lives: declare earlier work before the capture begins. A NULL stream is the
 * current GPU's legacy default stream. Fails as pinledger_free does, or with DRIVER_ERROR. */
PINLEDGER_API int pinledger_use(pinledger_pool* pool, void* block, struct CUstream_st* stream);

/* pinledger_use and pinledger_free in one. After DRIVER_ERROR the block is still live. */
PINLEDGER_API int pinledger_free_async(pinledger_pool* pool, void* block,
                                       struct CUstream_st* stream);

/* A free as safe as cudaFreeHost: the block is not reused until all work queued before it has
 * ended, in the current context and on every active GPU. Most calls return at once. Once 32 MiB are
 * pending in this way, one waits for that work, as cudaFreeHost does every time.
 * Fails as pinledger_free_async does. */
PINLEDGER_API int pinledger_free_after_all_work(pinledger_pool* pool, void* block);

/* The live block that holds `address`, and the size that was asked for; either output may be NULL.
 * Returns FOREIGN_POINTER outside the pool's slabs, and DOUBLE_FREE in them but in no live block.
 * Those leave no message and count as no misuse. It is slower inside a block than at its start. */
PINLEDGER_API int pinledger_find_block(pinledger_pool* pool, const void* address, void** block,
                                       size_t* bytes);

/* Pins ahead. With `largest_block` 0, one block of `bytes` then needs no pin. Otherwise blocks of
 * that size which add up to `bytes` need none, and other threads run between the pins. Blocks of
 * other sizes lose some room to padding and to the ends of slabs. Only pinledger_trim or a shortage
 * releases them. Fails as pinledger_alloc does. */
PINLEDGER_API int pinledger_reserve(pinledger_pool* pool, size_t bytes, size_t largest_block);

/* Releases empty slabs until at most `keep_bytes` of them are left. An unpin can wait for running
 * kernels, and freezes other threads' CUDA calls meanwhile. Fails with DRIVER_ERROR or
 * EXITING. */
PINLEDGER_API int pinledger_trim(pinledger_pool* pool, size_t keep_bytes);

/* As pinledger_trim with 0, but it keeps what pinledger_reserve has pinned. It is for a framework
 * that empties its caches unasked. */
PINLEDGER_API int pinledger_trim_unreserved(pinledger_pool* pool);

/* Pins memory that the program has mapped, under the pool's owner, budget and books. Several
 * threads first make the pages that are untouched. The memory must stay mapped until
 * pinledger_unpin. It may share its first and last page with other pinned ranges. If it is
 * read-only, the GPU must only read. Fails as pinledger_alloc does, or with INVALID_ARGUMENT if it
 * overlaps pinned memory, is not all readable, or is only partly writable. */
PINLEDGER_API int pinledger_pin(pinledger_pool* pool, void* begin, size_t bytes, uint32_t tag);

/* Undoes the pinledger_pin that was given `begin`. It can wait for running kernels. NULL is
 * ignored. Fails with FOREIGN_POINTER, DRIVER_ERROR or EXITING. */
PINLEDGER_API int pinledger_unpin(pinledger_pool* pool, void* begin);

/* Brings the ledger up to date now. A background thread does so each second. */
PINLEDGER_API int pinledger_publish(pinledger_pool* pool);

/* Pass sizeof(*out) as `out_bytes`, so that the structs can grow. An audit walks page tables. */
PINLEDGER_API int pinledger_get_stats(pinledger_pool* pool, pinledger_stats* out, size_t out_bytes);
PINLEDGER_API int pinledger_audit(pinledger_pool* pool, pinledger_audit_result* out,
                                  size_t out_bytes);

/* Lowers the peaks to the present figures. */
PINLEDGER_API int pinledger_reset_peaks(pinledger_pool* pool);

/* `callback` runs on the allocating thread, with no lock held, before an allocation, a reservation
 * or a pin of `bytes` fails. It should free what it can, and may run on several threads at once.
 * NULL removes it, but does not wait for a call that is under way. */
PINLEDGER_API int pinledger_on_pressure(pinledger_pool* pool,
                                        void (*callback)(size_t bytes, void* user), void* user);

/* Sends warnings to `handler`, from any thread. NULL restores standard error. The handler must not
 * call pinledger, and may still be running after it has been replaced. */
PINLEDGER_API int pinledger_set_log_handler(void (*handler)(const char* line, void* user),
                                            void* user);

/* A line of an interpreted program. */
typedef struct pinledger_frame {
  const char* function;
  const char* file;
  uint32_t line;
} pinledger_frame;

/* Lets an interpreter add its frames to sampled stacks, in every pool. NULL ends that. `source`
 * runs on the allocating thread with no lock held, fills in up to `most` frames, innermost first,
 * and returns how many. Their text must last until the allocation returns. It may still be running
 * after it has been replaced. Fails with OUT_OF_MEMORY. */
PINLEDGER_API int pinledger_set_stack_source(size_t (*source)(pinledger_frame* frames, size_t most,
                                                              void* user),
                                             void* user);

/* Calls that source on this thread, and returns how many frames it gave. 0 if there is none. Their
 * text lasts until the thread next allocates or calls this. */
PINLEDGER_API size_t pinledger_read_stack_source(pinledger_frame* frames, size_t most);

/* For a block that one thread allocates and hands to another, such as a batch from a data loader.
 * Reports then name the calling thread's stack in place of the one that allocated it, after
 * `producer`, which says where the block came from. The block must stay live until this returns.
 * A block whose stack was not sampled is left as it is. Fails as pinledger_free does. */
PINLEDGER_API int pinledger_note_receiver(pinledger_pool* pool, void* block,
                                          const pinledger_frame* producer);

/* The message of this thread's last failed call, or "". Valid until its next failed call. */
PINLEDGER_API const char* pinledger_last_error(void);

/* The library's version, as "major.minor.patch". */
PINLEDGER_API const char* pinledger_version(void);

/* NOLINTEND(modernize-use-using, modernize-redundant-void-arg, readability-identifier-naming) */

#ifdef __cplusplus
}
#endif

#endif
