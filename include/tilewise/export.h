#pragma once

/* Marks what the shared library exports. All else is hidden. */
#define TILEWISE_API __attribute__((visibility("default")))
