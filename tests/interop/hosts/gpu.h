/* What the C side needs of a GPU. gpu_driver.c has it by the driver API, and gpu_runtime.cu by the runtime API.
 * Any failure aborts. */
#ifndef GPU_H
#define GPU_H

#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>

#define REQUIRE(condition)                                                \
  do {                                                                    \
    if (!(condition)) {                                                   \
      fprintf(stderr, "%s:%d: not %s\n", __FILE__, __LINE__, #condition); \
      abort();                                                            \
    }                                                                     \
  } while (0)

#define SUCCEED(name, call)                                                          \
  do {                                                                               \
    int code = (int)(call);                                                          \
    if (code != 0) {                                                                 \
      fprintf(stderr, "%s:%d: %s returned %d\n", __FILE__, __LINE__, name, code);    \
      abort();                                                                       \
    }                                                                                \
  } while (0)

/* Calls a driver function that has these parameter types. */
#define DRIVER(name, types, ...) SUCCEED(#name, ((int(*) types)gpu_driver(#name))(__VA_ARGS__))

#ifdef __cplusplus
extern "C" {
#endif

void *gpu_driver(const char *name);
/* Makes the context of the streams current. */
void gpu_enter(void);

void *gpu_stream(void);
void gpu_stream_destroy(void *stream);
void gpu_wait(void *stream);

void *gpu_alloc(size_t bytes);
void gpu_free(void *memory);
void gpu_fill(void *stream, float *to, float value, size_t count);
void gpu_copy(void *stream, void *to, const void *from, size_t bytes);
void gpu_spin(void *stream, unsigned ms);

/* The capture is in the strictest mode, where a careless call on any thread breaks it. */
void gpu_capture(void *stream);
void *gpu_end_capture(void *stream);
void gpu_replay(void *stream, void *graph);
void gpu_graph_destroy(void *graph);

/* Returns how often the host itself synchronised. */
int pool_host_run(void);

#ifdef __cplusplus
}
#endif

#endif
