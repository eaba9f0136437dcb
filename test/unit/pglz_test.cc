// The pglz decoder, on valid and on damaged input.
#include "extension/pg/pglz.h"

#include <random>
#include <string>

#include "support.h"

namespace pgexact::test {
namespace {

using Bytes = std::vector<unsigned char>;

std::string decoded(const Bytes& in, size_t size) {
  Bytes out(size + pglz_slack);
  if (!decode_pglz(in, std::span(out).first(size))) return "refused";
  return {out.begin(), out.end() - pglz_slack};
}

}  // namespace

TEST_CASE("pglz matches may overlap their own output") {
  REQUIRE(decoded({0x08, 'a', 'b', 'c', 0x0f, 0x03, 2, '!'}, 24) == "abcabcabcabcabcabcabcab!");
}

TEST_CASE("a pglz match that starts before the output is refused") {
  REQUIRE(decoded({0x02, 'a', 0x00, 0x02}, 4) == "refused");
}

TEST_CASE("a pglz match of offset zero is refused") {
  REQUIRE(decoded({0x02, 'a', 0x00, 0x00}, 4) == "refused");
}

TEST_CASE("a pglz match that overruns the output is refused") {
  REQUIRE(decoded({0x02, 'a', 0x01, 0x01}, 4) == "refused");
}

TEST_CASE("a long pglz match that lacks its length byte is refused") {
  REQUIRE(decoded({0x02, 'a', 0x0f, 0x01}, 40) == "refused");
}

TEST_CASE("decoding random bytes as pglz stays within bounds") {
  std::mt19937 random(1);
  for (int i = 0; i < 5000; ++i) {
    Bytes in(random() % 40);
    for (unsigned char& byte : in)
      byte = static_cast<unsigned char>(random() % 3 == 0 ? random() & 0x8f : 0);
    const size_t size = random() % 60;
    const std::string out = decoded(in, size);
    REQUIRE((out == "refused" || out.size() == size));
  }
}

}  // namespace pgexact::test
