/* A host that loads the plug-in with dlopen, and unloads it at the worst moments.
 *
 *   reload_host <scenario> <interop.ptx> <a copy of the plug-in> <another copy>
 *
 * Both copies are the host's to rename and delete. */
#define _GNU_SOURCE
#include <dirent.h>
#include <dlfcn.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>
#include <unistd.h>

#include "arrow_abi.h"
#include "gpu.h"

void gpu_open(void *(*driver)(const char *), const char *ptx);
void gpu_close(void);

enum { LOADS = 5, BYTES = 64 << 20, PATIENCE_MS = 10000, DRIVER_WORKERS = 1 };

#define EVENTUALLY(condition)                                                      \
  do {                                                                             \
    for (int ms = 0; ms < PATIENCE_MS && !(condition); ms++) usleep(1000);         \
    REQUIRE(condition);                                                            \
  } while (0)

struct plugin {
  void *library, *state;
};

/* One of the plug-in's functions, which returns `result` and has these parameter types. */
#define FUNCTION(plugin, result, name, types) ((result(*) types)find((plugin).library, #name))
#define CALL(plugin, name, types, ...) SUCCEED(#name, FUNCTION(plugin, int, name, types)(__VA_ARGS__))

/* The start of DLPack's versioned struct. */
struct tensor {
  uint32_t version[2];
  void *manager;
  void (*deleter)(struct tensor *);
  uint64_t flags;
  float *data;
};

struct contents {
  struct tensor *tensor;
  bool legacy;
};

static const char *path, *other_path;
static void *driver, *stream, *pinned;
static float *x, *y;
static atomic_int calls;

static void *find(void *library, const char *name) {
  void *function = dlsym(library, name);
  REQUIRE(function);
  return function;
}

static void *find_in_driver(const char *name) { return find(driver, name); }
static void count_call(void) { calls++; }
static void keep_stream(uintptr_t ticket) { (void)ticket; }

static struct plugin open_library(const char *file) {
  struct plugin plugin = {dlopen(file, RTLD_NOW | RTLD_LOCAL), NULL};
  REQUIRE(plugin.library);
  return plugin;
}

static struct plugin start(struct plugin plugin) {
  CALL(plugin, plugin_open, (size_t, void **), 0, &plugin.state);
  return plugin;
}

static struct plugin load(const char *file) { return start(open_library(file)); }

static void unload(struct plugin plugin) {
  FUNCTION(plugin, void, plugin_close, (void *))(plugin.state);
  REQUIRE(dlclose(plugin.library) == 0);
}

static float read_float(const float *from) {
  float value;
  gpu_copy(stream, &value, from, sizeof value);
  gpu_wait(stream);
  return value;
}

static size_t free_memory(void) {
  size_t available, total;
  DRIVER(cuMemGetInfo_v2, (size_t *, size_t *), &available, &total);
  return available;
}

static bool is_pinned(void *memory) {
  enum { MEMORY_TYPE = 2 };
  unsigned type;
  return ((int (*)(void *, int, void *))gpu_driver("cuPointerGetAttribute"))(&type, MEMORY_TYPE, memory) == 0;
}

static bool has_context(void) {
  unsigned flags;
  int active;
  DRIVER(cuDevicePrimaryCtxGetState, (int, unsigned *, int *), 0, &flags, &active);
  return active;
}

/* The most threads that have any one of the library's names, but for the copying threads, which are one a core.
 * The driver starts a worker when a module is first unloaded, which takes the name of the thread that did that. */
static int threads_of_a_kind(void) {
  char names[256][32], file[300];
  int count = 0, most = 0;
  DIR *tasks = opendir("/proc/self/task");
  for (struct dirent *task; count < 256 && (task = readdir(tasks));) {
    snprintf(file, sizeof file, "/proc/self/task/%s/comm", task->d_name);
    FILE *comm = fopen(file, "r");
    if (!comm) continue;
    char *name = fgets(names[count], sizeof *names, comm);
    fclose(comm);
    if (!name || strncmp(name, "cuda-", 5) || strstr(name, "copy")) continue;
    int same = 1;
    for (int other = 0; other < count; other++) same += !strcmp(name, names[other]);
    most = same > most ? same : most;
    count++;
  }
  closedir(tasks);
  return most;
}

static void start_work(struct plugin plugin) {
  CALL(plugin, plugin_start_work, (void *, size_t, void **), plugin.state, BYTES, &pinned);
}

static struct contents export_numbers(struct plugin plugin) {
  void *output = NULL;
  struct contents contents;
  uint32_t version[2] = {1, 0};
  CALL(plugin, plugin_count, (void *, uint16_t, void **), plugin.state, 3, &output);
  CALL(plugin, output_export, (void *, void **, uint32_t *, bool, struct contents *), output, &stream, version, false,
       &contents);
  FUNCTION(plugin, void, output_drop, (void *))(output);
  return contents;
}

/* Each of these is given a plug-in with work in flight, and unloads it. */

static void releases(struct plugin plugin) {
  calls = 0;
  gpu_fill(stream, x, 0, 1);
  gpu_wait(stream);
  CALL(plugin, plugin_fill_late, (void *, float *, void (*)(void)), plugin.state, x, count_call);
  unload(plugin);
  EVENTUALLY(calls == 1);
  REQUIRE(read_float(x) == 1);
}

static void closures(struct plugin plugin) {
  calls = 0;
  CALL(plugin, plugin_call_late, (void *, void (*)(void)), plugin.state, count_call);
  unload(plugin);
  EVENTUALLY(calls == 1);
}

static void graph(struct plugin plugin) {
  gpu_fill(stream, x, 3, 1);
  gpu_fill(stream, y, 1, 1);
  gpu_capture(stream);
  CALL(plugin, plugin_axpy, (void *, void *, void (*)(uintptr_t), uintptr_t, float, float *, float *, size_t),
       plugin.state, stream, keep_stream, 0, 2, x, y, 1);
  void *captured = gpu_end_capture(stream);
  unload(plugin);
  gpu_replay(stream, captured);
  REQUIRE(read_float(y) == 7);
  gpu_graph_destroy(captured);
}

static void dlpack(struct plugin plugin) {
  struct tensor *tensor = export_numbers(plugin).tensor;
  unload(plugin);
  gpu_spin(stream, 10);
  gpu_copy(stream, x, tensor->data + 2, sizeof *x);
  tensor->deleter(tensor);
  REQUIRE(read_float(x) == 2);
}

static void arrow(struct plugin plugin) {
  struct ArrowDeviceArray column;
  CALL(plugin, plugin_column, (void *, struct ArrowDeviceArray *), plugin.state, &column);
  unload(plugin);
  DRIVER(cuStreamWaitEvent, (void *, void *, unsigned), stream, *(void **)column.sync_event, 0);
  REQUIRE(read_float((const float *)column.array.buffers[1] + 2) == 2);
  column.array.release(&column.array);
}

/* The second plug-in takes a tensor of the first, and calls its deleter when both have been unloaded. */
static void two_plugins(struct plugin first) {
  struct plugin second = load(other_path);
  REQUIRE(second.library != first.library);
  struct contents numbers = export_numbers(first);
  unload(first);
  void *output = NULL;
  CALL(second, plugin_scale, (void *, void *, float, struct contents, void **), second.state, stream, 5, numbers,
       &output);
  gpu_copy(stream, x, FUNCTION(second, float *, output_address, (void *))(output) + 2, sizeof *x);
  REQUIRE(read_float(x) == 10);
  FUNCTION(second, void, output_drop, (void *))(output);
  unload(second);
}

/* Loads the plug-in again and again. All that a load took comes back with no further call into the plug-in. */
static void reload(void (*finish)(struct plugin), int copies) {
  size_t before = free_memory();
  for (int i = 0; i < LOADS; i++) {
    struct plugin plugin = load(path);
    start_work(plugin);
    REQUIRE(is_pinned(pinned));
    finish(plugin);
    EVENTUALLY(!is_pinned(pinned));
    EVENTUALLY(free_memory() + BYTES / 2 > before);
  }
  /* These loads do not wait for the one before to wind down. */
  for (int i = 0; i < LOADS; i++) {
    struct plugin plugin = load(path);
    start_work(plugin);
    finish(plugin);
  }
  EVENTUALLY(free_memory() + BYTES / 2 > before);
  EVENTUALLY(threads_of_a_kind() <= copies + DRIVER_WORKERS);
}

/* A static outlives the unload, so every load finds the same context and reuses its memory. */
static void statics(void) {
  size_t before = free_memory();
  for (int i = 0; i < LOADS; i++) {
    struct plugin plugin = load(path);
    REQUIRE(FUNCTION(plugin, bool, plugin_keep_context, (void *))(plugin.state) == (i > 0));
    start_work(plugin);
    unload(plugin);
    DRIVER(cuCtxSynchronize, (void), );
    EVENTUALLY(free_memory() + 3 * BYTES > before);
  }
  EVENTUALLY(threads_of_a_kind() <= 1 + DRIVER_WORKERS);
}

/* The plug-in has started no thread yet, which would make glibc keep it for the thread's sake. */
static void unload_then_close(struct plugin plugin) {
  void (*close_state)(void *) = FUNCTION(plugin, void, plugin_close, (void *));
  REQUIRE(dlclose(plugin.library) == 0);
  close_state(plugin.state);
}

/* Before its first use of the driver, one file is replaced and the other deleted, and their relative names go stale. */
static void changed_files(void) {
  struct plugin replaced = open_library(path), deleted = open_library(other_path);
  REQUIRE(rename(other_path, path) == 0);
  unload_then_close(start(replaced));
  struct plugin again = open_library(path);
  REQUIRE(again.library == replaced.library && dlclose(again.library) == 0);
  REQUIRE(unlink(path) == 0 && chdir("/") == 0);
  unload_then_close(start(deleted));
}

/* A plug-in that has not used the driver is unloaded in earnest. */
static void unused(void) {
  REQUIRE(dlclose(open_library(path).library) == 0);
  REQUIRE(!dlopen(path, RTLD_NOW | RTLD_NOLOAD));
}

static char *read_text(const char *name) {
  static char text[1 << 16];
  FILE *file = fopen(name, "r");
  REQUIRE(file && fread(text, 1, sizeof text - 1, file) > 0 && feof(file));
  fclose(file);
  return text;
}

int main(int count, char **arguments) {
  REQUIRE(count == 5);
  const char *scenario = arguments[1], *library = getenv("CUDA_DRIVER_LIBRARY");
  path = arguments[3], other_path = arguments[4];
  REQUIRE(driver = dlopen(library ? library : "libcuda.so.1", RTLD_NOW));
  SUCCEED("cuInit", ((int (*)(unsigned))find_in_driver("cuInit"))(0));
  gpu_open(find_in_driver, read_text(arguments[2]));
  stream = gpu_stream();
  x = gpu_alloc(2 * sizeof *x), y = x + 1;

#define IS(name) (strcmp(scenario, name) == 0)
  if (IS("work")) reload(unload, 1);
  else if (IS("releases")) reload(releases, 1);
  else if (IS("closures")) reload(closures, 1);
  else if (IS("graph")) reload(graph, 1);
  else if (IS("dlpack")) reload(dlpack, 1);
  else if (IS("arrow")) reload(arrow, 1);
  else if (IS("two_plugins")) reload(two_plugins, 2);
  else if (IS("statics")) statics();
  else if (IS("changed_files")) changed_files();
  else if (IS("unused")) unused();
  else REQUIRE(!"a scenario");

  gpu_free(x);
  gpu_stream_destroy(stream);
  gpu_close();
  /* The context ends with its last user, so none of the loads has kept it. */
  EVENTUALLY(has_context() == IS("statics"));
  puts("the host lives on");
  return 0;
}
