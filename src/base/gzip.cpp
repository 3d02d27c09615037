#include "base/gzip.hpp"

#include <zlib.h>

#include <algorithm>
#include <array>
#include <cstdint>

#include "base/error.hpp"

namespace tilewise {
namespace {

/// So much is unpacked on trust. A larger file is measured before any more of it is kept.
constexpr std::size_t trusted_bytes = 64 * mebibyte;

class Inflater {
 public:
  Inflater(std::string_view packed, const std::string& origin, const ReadOptions& options)
      : packed_(packed), rest_(packed), origin_(origin), options_(options) {
    if (inflateInit2(&stream_, MAX_WBITS + 16) != Z_OK) fail("no memory to unpack {}", origin_);
  }
  Inflater(const Inflater&) = delete;
  Inflater& operator=(const Inflater&) = delete;
  ~Inflater() { inflateEnd(&stream_); }

  bool has_ended() const { return has_ended_; }

  /// The next piece, which is valid until the one after it.
  std::string_view next() {
    const auto offered = static_cast<uInt>(std::min(rest_.size(), mebibyte));
    stream_.next_in = reinterpret_cast<Bytef*>(const_cast<char*>(rest_.data()));
    stream_.avail_in = offered;
    stream_.next_out = reinterpret_cast<Bytef*>(piece_.data());
    stream_.avail_out = piece_.size();
    const int status = inflate(&stream_, Z_NO_FLUSH);
    rest_.remove_prefix(offered - stream_.avail_in);
    const std::string_view piece(piece_.data(), piece_.size() - stream_.avail_out);
    produced_ += piece.size();
    if (produced_ > options_.limit || is_surely_too_large()) {
      reject("{} unpacks to more than the limit of {:g} MiB; is it the right file?", origin_,
             static_cast<double>(options_.limit) / mebibyte);
    }
    if (status == Z_STREAM_END && is_gzip(rest_)) {
      inflateReset(&stream_);  // Appending to a gzip file adds another member.
    } else if (status == Z_STREAM_END || (status == Z_BUF_ERROR && options_.allow_cut_short)) {
      has_ended_ = true;
    } else if (status != Z_OK) {
      reject("{} is a gzip file that is {}; copy it again", origin_,
             status == Z_BUF_ERROR ? "cut short" : "damaged");
    }
    return piece;
  }

  /// Passes over the rest, and returns the size of the whole.
  std::size_t measure() {
    while (!has_ended_) next();
    return produced_;
  }

 private:
  /// The file ends with its last member's size, modulo 4 GiB, or with anything if it is cut short.
  std::uint32_t stated_size() const {
    std::uint32_t size = 0;
    for (const unsigned char byte : packed_.substr(packed_.size() - sizeof size)) {
      size = size >> 8U | std::uint32_t{byte} << 24U;
    }
    return size;
  }

  /// Judges by the ratio so far, with a wide margin if the stated size speaks for the file.
  bool is_surely_too_large() const {
    if (produced_ < trusted_bytes) return false;
    const std::size_t expected = produced_ * packed_.size() / (packed_.size() - rest_.size());
    const bool is_vouched_for = stated_size() >= produced_ && stated_size() <= options_.limit;
    return expected > (is_vouched_for ? 2 : 1) * options_.limit;
  }

  std::string_view packed_;
  std::string_view rest_;
  const std::string& origin_;
  ReadOptions options_;
  z_stream stream_{};
  std::array<char, 65536> piece_;
  std::size_t produced_ = 0;
  bool has_ended_ = false;
};

}  // namespace

bool is_gzip(std::string_view bytes) { return bytes.starts_with("\x1F\x8B"); }

std::string gunzip(std::string_view packed, const std::string& origin, const ReadOptions& options) {
  Inflater inflater(packed, origin, options);
  std::string content;
  while (!inflater.has_ended() && content.size() < trusted_bytes) content += inflater.next();
  if (inflater.has_ended()) return content;
  content.reserve(Inflater(packed, origin, options).measure());
  while (!inflater.has_ended()) content += inflater.next();
  return content;
}

}  // namespace tilewise
