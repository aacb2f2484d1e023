/* The other side of the Arrow interface, sharing no code with the library: a consumer that prints what it is given,
 * and a producer whose data arrives late. */
#include <errno.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <string.h>

#include "arrow_abi.h"
#include "gpu.h"

static char text[4096];
static void *reader;

static void print(const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(text + strlen(text), sizeof text - strlen(text), format, arguments);
  va_end(arguments);
}

static void fetch(void *to, const void *buffer, int64_t start, size_t bytes) {
  if (bytes > 0) gpu_copy(reader, to, (const char *)buffer + start, bytes);
  gpu_wait(reader);
}

static int bit(const void *bitmap, int64_t index) {
  unsigned char byte;
  fetch(&byte, bitmap, index / 8, 1);
  return byte >> index % 8 & 1;
}

static void print_row(const struct ArrowSchema *schema, const struct ArrowArray *array, int64_t row) {
  union { int32_t ints[2]; float real; } value;
  char string[64] = {0};
  REQUIRE(array->release && row < array->length && array->n_children == schema->n_children);
  row += array->offset;
  if (array->null_count != 0 && array->buffers[0] && !bit(array->buffers[0], row)) {
    print("null");
  } else if (!strcmp(schema->format, "b")) {
    print(bit(array->buffers[1], row) ? "true" : "false");
  } else if (!strcmp(schema->format, "i") || !strcmp(schema->format, "f")) {
    fetch(&value, array->buffers[1], row * 4, 4);
    print("%g", *schema->format == 'i' ? (double)value.ints[0] : value.real);
  } else if (!strcmp(schema->format, "u")) {
    fetch(&value, array->buffers[1], row * 4, 8);
    REQUIRE(array->n_buffers == 3 && (size_t)(value.ints[1] - value.ints[0]) < sizeof string);
    fetch(string, array->buffers[2], value.ints[0], (size_t)(value.ints[1] - value.ints[0]));
    print("'%s'", string);
  } else {
    REQUIRE(!strcmp(schema->format, "+s") && array->n_buffers == 1);
    for (int64_t i = 0; i < array->n_children; i++) {
      print("%s%s=", i ? " " : "{", schema->children[i]->name);
      print_row(schema->children[i], array->children[i], row);
    }
    print("}");
  }
}

/* Moves the struct, and with a `column` that is not negative moves that child out and releases the rest first. */
static void consume(struct ArrowDeviceArray *given, const struct ArrowSchema *schema, int column) {
  struct ArrowDeviceArray moved = *given;
  struct ArrowArray child, *array = &moved.array;
  memset(given, 0x55, sizeof *given);
  given->array.release = NULL;
  REQUIRE(moved.device_type == ARROW_DEVICE_CUDA && moved.device_id == 0);
  REQUIRE(!moved.reserved[0] && !moved.reserved[1] && !moved.reserved[2]);

  reader = gpu_stream();
  if (moved.sync_event) DRIVER(cuStreamWaitEvent, (void *, void *, unsigned), reader, *(void **)moved.sync_event, 0);
  if (column >= 0) {
    child = *array->children[column];
    array->children[column]->release = NULL;
    array->release(array);
    array = &child, schema = schema->children[column];
  }
  for (int64_t row = 0; row < array->length; row++) {
    print_row(schema, array, row);
    print(";");
  }
  array->release(array);
  REQUIRE(!array->release);
  gpu_stream_destroy(reader);
}

const char *party_consume(struct ArrowDeviceArray *array, struct ArrowSchema *schema, int column) {
  text[0] = 0;
  consume(array, schema, column);
  schema->release(schema);
  return text;
}

const char *party_consume_stream(struct ArrowDeviceArrayStream *given) {
  struct ArrowDeviceArrayStream stream = *given;
  struct ArrowSchema schema;
  struct ArrowDeviceArray array;
  int code;
  given->release = NULL;
  text[0] = 0;
  REQUIRE(stream.device_type == ARROW_DEVICE_CUDA && stream.get_schema(&stream, &schema) == 0);
  while ((code = stream.get_next(&stream, &array)) == 0 && array.array.release) {
    consume(&array, &schema, -1);
    print("|");
  }
  if (code != 0) print("error %d: %s", code, stream.get_last_error(&stream));
  REQUIRE(stream.get_next(&stream, &array) == code);
  stream.release(&stream);
  REQUIRE(!stream.release);
  schema.release(&schema);
  return text;
}

/* The producer. Its batch has an offset of 1 on top of its columns' own, and these rows:
 * {id=12 name='ccc'} {id=null name=''} {id=14 name='é'} */
struct data {
  int32_t ids[6], offsets[6];
  unsigned char validity[4];
  char names[12];
};
static const struct data DATA = {{10, 11, 12, 13, 14, 15}, {0, 1, 3, 6, 6, 8}, {0x37}, "abbccc\xc3\xa9"};

struct batch {
  struct data *memory;
  void *stream, *event;
  const void *buffers[6];
  struct ArrowArray columns[2], *children[2];
};

static atomic_int releases;

int party_take_releases(void) { return atomic_exchange(&releases, 0); }

static void release_column(struct ArrowArray *array) { array->release = NULL; }

static void release_schema(struct ArrowSchema *schema) { schema->release = NULL; }

/* It spoils the memory without waiting for anyone, so a release that comes too early shows. */
static void release_batch(struct ArrowArray *array) {
  struct batch *batch = array->private_data;
  gpu_enter();
  gpu_fill(batch->stream, (float *)batch->memory, -1, sizeof DATA / sizeof(float));
  gpu_wait(batch->stream);
  gpu_free(batch->memory);
  DRIVER(cuEventDestroy_v2, (void *), batch->event);
  gpu_stream_destroy(batch->stream);
  free(batch);
  array->release = NULL;
  releases++;
}

static void describe(struct ArrowSchema *out) {
  static struct ArrowSchema id = {.format = "i", .name = "id", .flags = ARROW_FLAG_NULLABLE, .release = release_schema};
  static struct ArrowSchema name = {.format = "u", .name = "name", .release = release_schema};
  static struct ArrowSchema *fields[] = {&id, &name};
  *out = (struct ArrowSchema){.format = "+s", .n_children = 2, .children = fields, .release = release_schema};
}

static void produce(struct ArrowDeviceArray *out) {
  struct batch *batch = calloc(1, sizeof *batch);
  REQUIRE(batch);
  struct data *memory = batch->memory = gpu_alloc(2 * sizeof DATA);
  batch->stream = gpu_stream();
  gpu_fill(batch->stream, (float *)memory, -1, sizeof DATA / sizeof(float));
  gpu_copy(batch->stream, memory + 1, &DATA, sizeof DATA);
  gpu_spin(batch->stream, 20);
  gpu_copy(batch->stream, memory, memory + 1, sizeof DATA);
  DRIVER(cuEventCreate, (void **, unsigned), &batch->event, 0);
  DRIVER(cuEventRecord, (void *, void *), batch->event, batch->stream);

  const void *buffers[] = {NULL, memory->validity, memory->ids, NULL, memory->offsets, memory->names};
  memcpy(batch->buffers, buffers, sizeof buffers);
  batch->columns[0] = (struct ArrowArray){.length = 5, .null_count = -1, .offset = 1, .n_buffers = 2,
                                          .buffers = batch->buffers + 1, .release = release_column};
  batch->columns[1] = (struct ArrowArray){.length = 4, .offset = 1, .n_buffers = 3, .buffers = batch->buffers + 3,
                                          .release = release_column};
  batch->children[0] = &batch->columns[0], batch->children[1] = &batch->columns[1];
  *out = (struct ArrowDeviceArray){
      .array = {.length = 3, .offset = 1, .n_buffers = 1, .n_children = 2, .buffers = batch->buffers,
                .children = batch->children, .release = release_batch, .private_data = batch},
      .device_type = ARROW_DEVICE_CUDA,
      .sync_event = &batch->event,
      .reserved = {1, 2, 3},
  };
}

void party_produce(struct ArrowDeviceArray *array, struct ArrowSchema *schema) {
  produce(array);
  describe(schema);
}

static int batches_left, last_code;

static int get_schema(struct ArrowDeviceArrayStream *stream, struct ArrowSchema *out) {
  (void)stream;
  describe(out);
  return 0;
}

static int get_next(struct ArrowDeviceArrayStream *stream, struct ArrowDeviceArray *out) {
  (void)stream;
  memset(out, 0x55, sizeof *out);
  if (batches_left-- > 0) {
    produce(out);
    return 0;
  }
  if (last_code == 0) out->array.release = NULL;
  return last_code;
}

static const char *get_last_error(struct ArrowDeviceArrayStream *stream) {
  (void)stream;
  return "the disk is on fire";
}

static void release_stream(struct ArrowDeviceArrayStream *stream) {
  stream->release = NULL;
  releases++;
}

void party_produce_stream(struct ArrowDeviceArrayStream *out, int32_t device_type, int batches, int fails) {
  batches_left = batches, last_code = fails ? EIO : 0;
  *out = (struct ArrowDeviceArrayStream){device_type, get_schema, get_next, get_last_error, release_stream, NULL};
}
