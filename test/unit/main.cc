// Catch2 2's own main library holds link-time bytecode that only one compiler version reads.
#if !__has_include(<catch2/catch_test_macros.hpp>)
#define CATCH_CONFIG_MAIN
#include <catch2/catch.hpp>
#endif
