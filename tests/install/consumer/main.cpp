#include <iostream>
#include <tilewise/error.hpp>
#include <tilewise/tune.hpp>

// An error raised inside the library must reach this program with its type.
int main() {
  try {
    const tilewise::tuning::Tuner tuner(
        tilewise::tuning::Space().integer("x", 1, 4).require("x <"));
  } catch (const tilewise::InputError& error) {
    std::cout << "caught: " << error.what() << '\n';
  }
}
