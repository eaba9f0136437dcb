// pgexact-worker: computes for the backends of one cluster, whose launcher starts it.
#include <iostream>

#include "worker/server.h"
#include "worker/shell_check.h"

int main(int argc, char** argv) {
  using namespace pgexact;
  const std::span<char* const> arguments = std::span(argv, static_cast<size_t>(argc)).subspan(1);
  if (!arguments.empty() && std::string_view(arguments[0]) == "--check") {
    return check_from_shell(arguments.subspan(1), std::cout);
  }
  if (has_launcher()) serve(arguments, device_kinds());
  std::cerr
      << "pgexact-worker is started by PostgreSQL when a search needs it.\n"
         "\n"
         "  pgexact-worker --check [--data-dir=FOLDER] [--device=KIND]\n"
         "\n"
         "checks the worker of the cluster in that folder or in $PGDATA, or else this host's\n"
         "device. The exit status is 0 if nothing failed, 1 if something did, 2 for misuse.\n";
  return 2;
}
