// Shared memory across a cluster, and the barriers that count arrivals and bytes in it.
// Addresses are 32-bit, in the shared window.
#pragma once

#include "ptx/thread.cuh"

namespace tilewise::kernel {

/// The same place in another block of the cluster.
TILEWISE_INLINE u32 in_block(u32 rank, u32 address) {
  u32 mapped;
  asm("mapa.shared::cluster.u32 %0, %1, %2;" : "=r"(mapped) : "r"(address), "r"(rank));
  return mapped;
}

struct Barrier {
  u32 address;

  TILEWISE_INLINE void init(u32 arrivals) const {
    asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(address), "r"(arrivals));
  }

  TILEWISE_INLINE void arrive() const {
    asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(address) : "memory");
  }

  TILEWISE_INLINE void arrive_in_block(u32 rank) const {
    asm volatile("mbarrier.arrive.shared::cluster.b64 _, [%0];" ::"r"(in_block(rank, address))
                 : "memory");
  }

  /// Arrives, and holds the phase open until so many bytes have landed too.
  TILEWISE_INLINE void arrive_expecting(u32 bytes) const {
    asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(address), "r"(bytes)
                 : "memory");
  }

  /// Arrives once this thread's `copy_float`s have landed.
  TILEWISE_INLINE void arrive_after_copies() const {
    asm volatile("cp.async.mbarrier.arrive.noinc.shared::cta.b64 [%0];" ::"r"(address) : "memory");
  }

  /// Waits for the phase of this parity to end. A new barrier has just ended a phase of parity 1.
  TILEWISE_INLINE void wait(u32 parity) const {
    asm volatile(
        "{ .reg .pred done;\n"
        "again: mbarrier.try_wait.parity.shared::cta.b64 done, [%0], %1;\n"
        "@!done bra again; }" ::"r"(address),
        "r"(parity)
        : "memory");
  }

  /// As `wait`, and then sees what other blocks sent with `send_float4`.
  TILEWISE_INLINE void wait_for_cluster(u32 parity) const {
    asm volatile(
        "{ .reg .pred done;\n"
        "again: mbarrier.try_wait.parity.acquire.cluster.shared::cta.b64 done, [%0], %1;\n"
        "@!done bra again; }" ::"r"(address),
        "r"(parity)
        : "memory");
  }
};

/// Makes initialised barriers visible to the cluster and to TMA.
TILEWISE_INLINE void publish_barriers() {
  asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory");
}

/// Stores into another block's shared memory, counting the bytes on a barrier there. Both
/// addresses come from `in_block`.
TILEWISE_INLINE void send_float4(u32 address, Barrier barrier, float4 value) {
  asm volatile(
      "st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.v4.f32 "
      "[%0], {%2, %3, %4, %5}, [%1];" ::"r"(address),
      "r"(barrier.address), "f"(value.x), "f"(value.y), "f"(value.z), "f"(value.w)
      : "memory");
}

TILEWISE_INLINE float4 load_float4(u32 address) {
  float4 value;
  asm volatile("ld.shared.v4.f32 {%0, %1, %2, %3}, [%4];"
               : "=f"(value.x), "=f"(value.y), "=f"(value.z), "=f"(value.w)
               : "r"(address));
  return value;
}

}  // namespace tilewise::kernel
