// Spreads heat over a plate, and prints how long that took and how large its code is.
#include <stdio.h>
#include <time.h>

// The linker puts these at the start of the program and the end of its code.
extern const char __executable_start[], etext[];

enum { SIZE = 256, STEPS = 100 };
static float plates[2][SIZE][SIZE];

static void step(float (*restrict to)[SIZE], float (*restrict from)[SIZE]) {
  for (int top = 1; top < SIZE - 1; top += STRIP) {
    for (int y = top; y < top + STRIP && y < SIZE - 1; ++y) {
      for (int x = 1; x < SIZE - 1; ++x) {
        to[y][x] =
            (from[y][x] + from[y - 1][x] + from[y + 1][x] + from[y][x - 1] + from[y][x + 1]) / 5;
      }
    }
  }
}

static double milliseconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * 1e3 + now.tv_nsec / 1e6;
}

int main(void) {
  for (int y = 0; y < SIZE; ++y) {
    for (int x = 0; x < SIZE; ++x) plates[0][y][x] = plates[1][y][x] = 1 + (x + y) % 2;
  }
  const double start = milliseconds();
  for (int i = 0; i < STEPS; ++i) step(plates[(i + 1) % 2], plates[i % 2]);
  printf("time: %f ms\n", milliseconds() - start);

  printf("bytes: %td\n", etext - __executable_start);

  // A wrong answer is a non-zero exit, which rules the configuration out.
  const float centre = plates[STEPS % 2][SIZE / 2][SIZE / 2];
  return centre > 1.499f && centre < 1.501f ? 0 : 1;
}
