/* The C API from a C compiler, on a machine that needs no driver. */
#include <pinledger/pinledger.h>
#include <pinledger/region.h>
#include <stdio.h>
#include <string.h>

#define CHECK(condition)                                              \
  if (!(condition)) {                                                 \
    printf("line %d failed: %s\n", __LINE__, pinledger_last_error()); \
    return 1;                                                         \
  }

struct Cache {
  pinledger_pool* pool;
  void* block;
};

static void empty_cache(size_t bytes, void* user) {
  struct Cache* cache = user;
  (void)bytes;
  pinledger_free(cache->pool, cache->block);
  cache->block = NULL;
}

static void count_leak_warnings(const char* line, void* user) {
  if (strstr(line, "'weights'") != NULL) ++*(int*)user;
}

static int check_callbacks(void) {
  const size_t most_of_budget = 6 << 20;
  struct Cache cache = {NULL, NULL};
  uint32_t tag = 0;
  void* block = NULL;
  int warnings = 0;

  CHECK(pinledger_pool_create("backing=pageable, budget=8M", &cache.pool) == PINLEDGER_OK)
  CHECK(pinledger_long_lived_tag(cache.pool, "weights", &tag) == PINLEDGER_OK && tag != 0)
  CHECK(pinledger_alloc(cache.pool, most_of_budget, 0, &cache.block) == PINLEDGER_OK)
  CHECK(pinledger_on_pressure(cache.pool, empty_cache, &cache) == PINLEDGER_OK)
  CHECK(pinledger_alloc(cache.pool, most_of_budget, tag, &block) == PINLEDGER_OK && !cache.block)
  cache.block = block;
  CHECK(pinledger_on_pressure(cache.pool, NULL, NULL) == PINLEDGER_OK)
  CHECK(pinledger_alloc(cache.pool, most_of_budget, tag, &block) == PINLEDGER_OVER_BUDGET)

  CHECK(pinledger_set_log_handler(count_leak_warnings, &warnings) == PINLEDGER_OK)
  CHECK(pinledger_pool_destroy(cache.pool) == PINLEDGER_OK && warnings == 1)
  CHECK(pinledger_set_log_handler(NULL, NULL) == PINLEDGER_OK)
  return 0;
}

static int check_region(pinledger_pool* pool) {
  pinledger_region* region = NULL;
  CHECK(pinledger_region_create(pool, 5000, 0, "background=yes", &region) == PINLEDGER_OK)
  CHECK(pinledger_region_wait(region, -1) == PINLEDGER_OK)
  CHECK(pinledger_region_size(region) == 5000 && pinledger_region_progress(region) == 1)
  memset(pinledger_region_data(region), 1, 5000);
  pinledger_region_destroy(region);
  CHECK(pinledger_region_create(NULL, 1, 0, NULL, &region) == PINLEDGER_INVALID_ARGUMENT && !region)
  return 0;
}

int main(void) {
  pinledger_pool* pool = NULL;
  uint32_t tag = 0;
  void* block = NULL;
  pinledger_stats stats;
  pinledger_audit_result audit;

  CHECK(pinledger_pool_create("backing=pageable, budget=64M", &pool) == PINLEDGER_OK)
  CHECK(pinledger_tag(pool, "loader", &tag) == PINLEDGER_OK && tag != 0)
  CHECK(pinledger_alloc(pool, 1000, tag, &block) == PINLEDGER_OK)
  memset(block, 1, 1000);
  CHECK(pinledger_get_stats(pool, &stats, sizeof stats) == PINLEDGER_OK && stats.live_bytes == 1000)
  CHECK(pinledger_audit(pool, &audit, sizeof audit) == PINLEDGER_OK && audit.resident_known)
  CHECK(audit.resident_bytes == stats.reserved_bytes)
  CHECK(pinledger_use(pool, block, NULL) == PINLEDGER_OK)
  CHECK(pinledger_free_async(pool, block, NULL) == PINLEDGER_OK)
  CHECK(pinledger_free(pool, block) == PINLEDGER_DOUBLE_FREE)
  CHECK(strstr(pinledger_last_error(), "double free") != NULL)
  CHECK(check_region(pool) == 0)
  CHECK(pinledger_trim(pool, 0) == PINLEDGER_OK && pinledger_publish(pool) == PINLEDGER_OK)
  CHECK(pinledger_get_stats(pool, &stats, sizeof stats) == PINLEDGER_OK && stats.slabs == 0)
  CHECK(pinledger_pool_destroy(pool) == PINLEDGER_OK)
  CHECK(pinledger_pool_destroy(pool) == PINLEDGER_INVALID_ARGUMENT)
  return check_callbacks();
}
