#include "cli/interrupt.hpp"

#include <csignal>
#include <cstdio>

namespace tilewise::cli {
namespace {

std::atomic<bool> interrupted = false;
std::atomic<int> caught_signal = 0;

extern "C" void note_interrupt(int number) {
  caught_signal = number;
  interrupted = true;
}

}  // namespace

const std::atomic<bool>* catch_interrupts() {
  for (const int number : {SIGINT, SIGTERM, SIGHUP}) {
    struct sigaction action{};
    ::sigaction(number, nullptr, &action);
    if (number == SIGHUP && action.sa_handler == SIG_IGN) continue;  // under nohup
    action.sa_handler = note_interrupt;
    action.sa_flags = SA_RESTART | static_cast<int>(SA_RESETHAND);
    ::sigaction(number, &action, nullptr);
  }
  return &interrupted;
}

void end_if_interrupted() {
  if (!interrupted) return;
  std::fflush(stdout);
  std::raise(caught_signal);
}

}  // namespace tilewise::cli
