/* A host with a pool of streams. Its threads lend them to the plug-in, one of them while it is capturing.
 * Nobody synchronises until every call has been made. */
#include <pthread.h>
#include <stdint.h>
#include <string.h>

#include "gpu.h"

int plugin_open(size_t device, void **plugin);
int plugin_axpy(void *plugin, void *stream, void (*give_back)(uintptr_t), uintptr_t ticket, float a, const float *x,
                float *y, size_t len);
const char *plugin_last_error(void);
void plugin_close(void *plugin);

enum { STREAMS = 3, THREADS = 4, CALLS = 6, LEN = 300, REPLAYS = 3 };

/* One use of a stream. It is back in the pool when both the host and the plug-in have let go. */
struct call {
  int slot, holders, given_back;
  float *x, *y, *result, expected;
  void *graph;
};

static void *plugin, *other_context, *streams[STREAMS];
static int taken[STREAMS];
static struct call calls[THREADS][CALLS];
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t returned = PTHREAD_COND_INITIALIZER;

static void *take(struct call *call) {
  pthread_mutex_lock(&lock);
  for (int slot = 0;; slot++) {
    if (slot == STREAMS) {
      pthread_cond_wait(&returned, &lock);
      slot = -1;
    } else if (!taken[slot]) {
      taken[slot] = 1, call->slot = slot, call->holders = 2;
      pthread_mutex_unlock(&lock);
      return streams[slot];
    }
  }
}

static void let_go(struct call *call) {
  pthread_mutex_lock(&lock);
  if (--call->holders == 0) taken[call->slot] = 0;
  pthread_cond_broadcast(&returned);
  pthread_mutex_unlock(&lock);
}

static void give_back(uintptr_t ticket) {
  struct call *call = (struct call *)ticket;
  call->given_back++;
  let_go(call);
}

/* Calls the plug-in with `current` as this thread's context. */
static int lend(struct call *call, void *current, float a, const float *x) {
  void *afterwards;
  DRIVER(cuCtxSetCurrent, (void *), current);
  int status = plugin_axpy(plugin, streams[call->slot], give_back, (uintptr_t)call, a, x, call->y, LEN);
  DRIVER(cuCtxGetCurrent, (void **), &afterwards);
  REQUIRE(afterwards == current);
  REQUIRE(call->given_back == 1);
  gpu_enter();
  return status;
}

static void make_call(int thread, int number) {
  struct call *call = &calls[thread][number];
  void *stream = take(call), *current = number % 2 ? other_context : NULL;
  int captures = thread == 0 && number % 3 == 0, misuses = thread == 1 && number == 1;
  float x = (float)(thread + 1), y = (float)number, a = 4, not_on_device[LEN] = {0};

  gpu_spin(stream, 2);
  gpu_fill(stream, call->y, y, LEN);
  if (captures) gpu_capture(stream);
  gpu_fill(stream, call->x, x, LEN);
  if (misuses) {
    REQUIRE(lend(call, current, a, not_on_device) == -1);
    REQUIRE(strstr(plugin_last_error(), "is not device memory"));
  } else if (lend(call, current, a, call->x) != 0) {
    fprintf(stderr, "thread %d, call %d: %s\n", thread, number, plugin_last_error());
    abort();
  }
  gpu_copy(stream, call->result, call->y, LEN * sizeof(float));
  gpu_fill(stream, call->x, -1, LEN);
  if (captures) {
    call->graph = gpu_end_capture(stream);
    for (int replay = 0; replay < REPLAYS; replay++) gpu_replay(stream, call->graph);
  }
  call->expected = y + a * x * (float)(misuses ? 0 : captures ? REPLAYS : 1);
  let_go(call);
}

static void *work(void *thread) {
  gpu_enter();
  for (int number = 0; number < CALLS; number++) make_call((int)(intptr_t)thread, number);
  return NULL;
}

static void check(struct call *call) {
  float result[LEN];
  gpu_copy(streams[0], result, call->result, sizeof result);
  gpu_wait(streams[0]);
  for (int i = 0; i < LEN; i++) {
    if (result[i] != call->expected) {
      fprintf(stderr, "call %d has %g at %d, not %g\n", (int)(call - calls[0]), result[i], i, call->expected);
      abort();
    }
  }
  REQUIRE(call->given_back == 1 && call->holders == 0);
  if (call->graph) gpu_graph_destroy(call->graph);
  gpu_free(call->x);
}

int pool_host_run(void) {
  pthread_t threads[THREADS];
  gpu_enter();
  DRIVER(cuCtxCreate_v2, (void **, unsigned, int), &other_context, 0, 0);
  plugin = NULL;
  REQUIRE(plugin_open(0, &plugin) == 0);
  gpu_enter();
  for (int i = 0; i < STREAMS; i++) streams[i] = gpu_stream();
  for (int i = 0; i < THREADS * CALLS; i++) {
    float *memory = gpu_alloc(3 * LEN * sizeof(float));
    calls[i / CALLS][i % CALLS] = (struct call){.x = memory, .y = memory + LEN, .result = memory + 2 * LEN};
  }

  for (intptr_t i = 0; i < THREADS; i++) REQUIRE(pthread_create(&threads[i], NULL, work, (void *)i) == 0);
  for (int i = 0; i < THREADS; i++) pthread_join(threads[i], NULL);

  for (int i = 0; i < STREAMS; i++) gpu_wait(streams[i]);
  for (int i = 0; i < THREADS * CALLS; i++) check(&calls[i / CALLS][i % CALLS]);
  plugin_close(plugin);
  for (int i = 0; i < STREAMS; i++) gpu_stream_destroy(streams[i]);
  DRIVER(cuCtxDestroy_v2, (void *), other_context);
  return STREAMS + THREADS * CALLS;
}
