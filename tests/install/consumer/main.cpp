#include <iostream>
#include <tilewise/error.hpp>

int main() {
  try {
    throw tilewise::InputError("bad input");
  } catch (const tilewise::Error& error) {
    std::cout << "caught: " << error.what() << '\n';
  }
}
