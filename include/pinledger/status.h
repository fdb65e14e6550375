/* The statuses that the C functions return and that pinledger::Error carries. */
#ifndef PINLEDGER_STATUS_H
#define PINLEDGER_STATUS_H

#define PINLEDGER_API __attribute__((visibility("default")))

#ifdef __cplusplus
extern "C" {
#endif

/* The numbers never change. New statuses are added at the end. */
enum pinledger_status {
  PINLEDGER_OK = 0,
  PINLEDGER_INVALID_ARGUMENT = 1, /* a null pool or output, a bad alignment, a bad tag name */
  PINLEDGER_BAD_OPTION = 2,
  PINLEDGER_UNKNOWN_TAG = 3,
  PINLEDGER_SIZE_OVERFLOW = 4, /* more than 8 TiB */
  PINLEDGER_OVER_BUDGET = 5,   /* the pool's budget, or its group's */
  PINLEDGER_OUT_OF_MEMORY = 6, /* the node or the cgroup has no room, or the kernel refused */
  PINLEDGER_PIN_REFUSED = 7,   /* the driver would not pin */
  PINLEDGER_NO_DRIVER = 8,     /* no CUDA driver, one that is too old, or no GPU */
  PINLEDGER_DRIVER_ERROR = 9,
  PINLEDGER_DOUBLE_FREE = 10, /* a free or a use of a block that is not live */
  PINLEDGER_FOREIGN_POINTER = 11,
  PINLEDGER_INTERIOR_POINTER = 12,
  PINLEDGER_FORKED = 13,       /* the pool belongs to the parent process */
  PINLEDGER_EXITING = 14,      /* the call needs the driver, and the process is exiting */
  PINLEDGER_SYSTEM_ERROR = 15, /* such as a file that can't be made */
  PINLEDGER_WOULD_WAIT = 16,   /* pinledger_try_alloc met another thread's pin, or a wait ran out */
  PINLEDGER_CANCELLED = 17     /* a region's pinning was stopped */
};

/* The status in lower case, such as "double_free", or "unknown". The text is static. */
PINLEDGER_API const char* pinledger_status_name(int status);

#ifdef __cplusplus
}
#endif

#endif
