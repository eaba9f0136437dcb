// pgexact-worker --check.
#pragma once

#include <ostream>
#include <span>

namespace pgexact {

// Prints a line for each check, and returns the exit status.
int check_from_shell(std::span<char* const> arguments, std::ostream& out);

}  // namespace pgexact
