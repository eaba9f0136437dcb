#include "extension/offload/worker_process.h"

#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "ipc/protocol.h"

namespace pgexact {

WorkerProcess::WorkerProcess(const std::vector<std::string>& command) {
  const std::string& path = command[0];
  auto [ours, theirs] = ipc::Socket::pair();
  // Made after the pair, so that its number is above the one that the channel is copied to.
  const ipc::Socket listener = ipc::Socket::bind(address_);
  std::vector<char*> argv;
  argv.reserve(command.size() + 1);
  for (const std::string& argument : command) argv.push_back(const_cast<char*>(argument.c_str()));
  argv.push_back(nullptr);

  posix_spawn_file_actions_t files;
  posix_spawn_file_actions_init(&files);
  posix_spawn_file_actions_adddup2(&files, theirs.fd(), ipc::launcher_descriptor);
  posix_spawn_file_actions_adddup2(&files, listener.fd(), ipc::listener_descriptor);
  posix_spawn_file_actions_addclosefrom_np(&files, ipc::listener_descriptor + 1);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  sigset_t signals;
  sigfillset(&signals);
  posix_spawnattr_setsigdefault(&attributes, &signals);
  // Blocked until the worker has its handlers, so that an early signal cannot kill it.
  posix_spawnattr_setsigmask(&attributes, &signals);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGDEF | POSIX_SPAWN_SETSIGMASK);
  const int error = posix_spawn(&pid_, path.c_str(), &files, &attributes, argv.data(), environ);
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&files);
  if (error != 0) {
    const std::string action = "start " + path;
    errno = error;
    ipc::throw_system_error(action.c_str());
  }
  channel_ = std::move(ours);
}

WorkerProcess::~WorkerProcess() {
  if (pid_ != 0) stop();
}

std::string WorkerProcess::stop() {
  kill(pid_, SIGKILL);
  int status = 0;
  while (waitpid(pid_, &status, 0) < 0 && errno == EINTR) {
  }
  pid_ = 0;
  if (WIFSIGNALED(status)) return "terminated by signal " + std::to_string(WTERMSIG(status));
  return "exited with status " + std::to_string(WEXITSTATUS(status));
}

}  // namespace pgexact
