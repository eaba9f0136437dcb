// pgexact-worker --check: checks a cluster's running worker, or else this host's device. Checking a
// cluster changes the process's working directory to the data directory.
#pragma once

#include <ostream>
#include <span>

namespace pgexact {

// Prints a line for each check, and returns the exit status.
int check_from_shell(std::span<char* const> arguments, std::ostream& out);

}  // namespace pgexact
