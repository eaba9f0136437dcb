// Catch2 2's own main library holds link-time bytecode that only one compiler version reads.
#if PGEXACT_CATCH2_MAJOR < 3
#define CATCH_CONFIG_MAIN
#include <catch2/catch.hpp>
#endif
