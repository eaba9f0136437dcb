// main() for Catch2 2, whose packaged main library holds bytecode that only one compiler reads.
#if PGEXACT_CATCH2_MAJOR < 3
#define CATCH_CONFIG_MAIN
#include <catch2/catch.hpp>
#endif
