/* The structs of Arrow's C data, device data and device stream interfaces. */
#ifndef ARROW_ABI_H
#define ARROW_ABI_H

#include <stdint.h>

enum { ARROW_DEVICE_CUDA = 2, ARROW_FLAG_NULLABLE = 2 };

struct ArrowSchema {
  const char *format, *name, *metadata;
  int64_t flags, n_children;
  struct ArrowSchema **children, *dictionary;
  void (*release)(struct ArrowSchema *);
  void *private_data;
};

struct ArrowArray {
  int64_t length, null_count, offset, n_buffers, n_children;
  const void **buffers;
  struct ArrowArray **children, *dictionary;
  void (*release)(struct ArrowArray *);
  void *private_data;
};

struct ArrowDeviceArray {
  struct ArrowArray array;
  int64_t device_id;
  int32_t device_type;
  void *sync_event;
  int64_t reserved[3];
};

struct ArrowDeviceArrayStream {
  int32_t device_type;
  int (*get_schema)(struct ArrowDeviceArrayStream *, struct ArrowSchema *);
  int (*get_next)(struct ArrowDeviceArrayStream *, struct ArrowDeviceArray *);
  const char *(*get_last_error)(struct ArrowDeviceArrayStream *);
  void (*release)(struct ArrowDeviceArrayStream *);
  void *private_data;
};

_Static_assert(sizeof(struct ArrowSchema) == 72 && sizeof(struct ArrowArray) == 80, "the host structs");
_Static_assert(sizeof(struct ArrowDeviceArray) == 128 && sizeof(struct ArrowDeviceArrayStream) == 48, "the device structs");

#endif
