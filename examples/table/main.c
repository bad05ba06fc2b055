/* Asks a scikit-learn pipeline about one applicant in each city that it knows. */
#include <stdio.h>

#include "loans.h"

static const char* const kCities[] = LOANS_INPUT2_CATEGORIES;
static const char* const kClasses[] = LOANS_OUTPUT1_LABELS;

int main(void) {
  static loans_arena_t arena;
  loans_selftest_t room;
  if (loans_selftest(&arena, &room) != 0) return 1;

  const float income = 45;
  const float debt = 30;
  for (int city = 0; city < LOANS_INPUT2_CATEGORIES_COUNT; ++city) {
    char answer[LOANS_OUTPUT0_BYTES];
    float odds[LOANS_OUTPUT1_LABELS_COUNT];
    if (loans_run(&arena, &income, &debt, kCities[city], answer, odds) != 0) return 1;
    printf("%s: %s (%s %.2f, %s %.2f)\n", kCities[city], answer, kClasses[0], odds[0], kClasses[1], odds[1]);
  }
  return 0;
}
