// C that is not C++.
#include <math.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>

typedef struct list { struct list* next; int class; } *list;
#pragma pack(push, 1)
struct packed { char tag; int value; };
#pragma pack(pop)
static const struct point { int x, y; } origin = { .y = 0, .x = 0 };
typedef enum { slow, fast } speed;

int sum(int n, const int values[static restrict n]) {
  int* new = malloc(sizeof(int));
  for (*new = origin.x; n > 0; n--) *new += values[n - 1];
  n = *new;
  free(new);
  return n;
}

int later();
int later(speed this) { return this; }
bool is_last(list node) { return !node->next; }
struct point unpack(struct packed* restrict from) { return (struct point){ from->value, sizeof 'a' }; }
void square(int n, float matrix[n][n]) { matrix[0][0] = n; }
static int hidden(void) { return 1; }
int shown(void) { return hidden(); }
