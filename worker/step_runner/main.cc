// Process 1 of a sandbox. It runs one step after another, so that Bazel's server lives from configure to packaging.
// It is static because the sandbox's root may have any libc, or none.

#include <fcntl.h>
#include <netinet/in.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include <csignal>
#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <cstdlib>

#include "worker/sandbox/runner_protocol.h"
#include "worker/step_runner/system_call_filter.h"

namespace wheelfarm {
namespace {

constexpr int kCannotRun = 127;

// The socket belongs to the sandbox's network for good, so the worker can accept on it from outside.
int ListenOnLoopback(int port) {
  const int listener = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
  const sockaddr_in address{.sin_family = AF_INET, .sin_port = htons(port), .sin_addr = {htonl(INADDR_LOOPBACK)}};
  const bool listening = bind(listener, reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0 &&
                         listen(listener, SOMAXCONN) == 0;
  return listening ? listener : -1;
}

bool SendListeners() {
  const std::vector<int> listeners = {ListenOnLoopback(kCachePort), ListenOnLoopback(kProxyPort),
                                      ListenOnLoopback(kExecutionPort)};
  const bool sent = SendPacket(kControlFd, {"!", listeners});
  for (const int listener : listeners) close(listener);
  return sent;
}

[[noreturn]] void ExecStep(Packet& request) {
  std::vector<char*> environment;
  std::vector<char*> argv;
  char* const directory = request.bytes.data();
  char* word = directory + std::strlen(directory) + 1;
  for (; *word != '\0'; word += std::strlen(word) + 1) environment.push_back(word);
  for (++word; word < directory + request.bytes.size(); word += std::strlen(word) + 1) argv.push_back(word);
  environment.push_back(nullptr);
  argv.push_back(nullptr);

  sigset_t none;
  sigemptyset(&none);
  pthread_sigmask(SIG_SETMASK, &none, nullptr);
  dup2(request.fds.front(), STDOUT_FILENO);
  dup2(request.fds.size() > 2 ? request.fds[2] : request.fds.front(), STDERR_FILENO);
  if (request.fds.size() > 1) dup2(request.fds[1], STDIN_FILENO);
  if (isatty(STDIN_FILENO) == 1 && setsid() > 0) ioctl(STDIN_FILENO, TIOCSCTTY, 0);
  environ = environment.data();
  if (argv.front() != nullptr && chdir(directory) == 0) execvp(argv.front(), argv.data());
  std::perror(argv.front());
  _exit(kCannotRun);
}

pid_t StartStep(Packet& request) {
  const pid_t step = fork();
  if (step == 0) ExecStep(request);
  for (const int fd : request.fds) close(fd);
  return step;
}

// From process 1, the signal reaches every other process of the sandbox and none outside it.
void KillAllOthers() {
  if (getpid() != 1) _exit(1);
  do {
    kill(-1, SIGKILL);
  } while (waitpid(-1, nullptr, __WALL) > 0 || errno == EINTR);
}

// As process 1, the runner also inherits every orphan.
void ReapChildren(int child_signals, pid_t step, bool is_action) {
  signalfd_siginfo signal{};
  if (read(child_signals, &signal, sizeof signal) < 0) return;
  int status = 0;
  for (pid_t child = 0; (child = waitpid(-1, &status, WNOHANG)) > 0;) {
    const int exit_status = WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
    if (child != step) continue;
    if (is_action) KillAllOthers();
    SendPacket(kControlFd, {std::string(1, static_cast<char>(exit_status)), {}});
  }
}

// A lower limit that the worker inherited stays.
void LimitProcesses(rlim_t max_count) {
  const rlimit limit{max_count, max_count};
  if (max_count > 0) setrlimit(RLIMIT_NPROC, &limit);
}

int Serve() {
  sigset_t children;
  sigemptyset(&children);
  sigaddset(&children, SIGCHLD);
  pthread_sigmask(SIG_BLOCK, &children, nullptr);
  const int child_signals = signalfd(-1, &children, SFD_CLOEXEC);
  const rlimit no_core_files{0, 0};
  umask(022);
  // The sandbox has one user, so files cannot change hands, and package managers take that failure for a fatal one.
  // Not being dumpable keeps the steps from tracing this process or taking its socket.
  if (child_signals < 0 || fcntl(kControlFd, F_SETFD, FD_CLOEXEC) != 0 || prctl(PR_SET_DUMPABLE, 0) != 0 ||
      setrlimit(RLIMIT_CORE, &no_core_files) != 0 || !FilterSystemCalls(/*pretend_chown=*/getuid() == 0) ||
      !SendListeners()) {
    std::perror("wheelfarm-step-runner is started by wheelfarm-worker, inside a sandbox");
    return 1;
  }
  bool is_action = false;
  for (pid_t step = 0; step >= 0;) {
    std::array<pollfd, 2> events = {{{kControlFd, POLLIN, 0}, {child_signals, POLLIN, 0}}};
    if (poll(events.data(), events.size(), -1) <= 0) continue;
    if (events[1].revents != 0) ReapChildren(child_signals, step, is_action);
    if (events[0].revents == 0) continue;
    Packet request = ReceivePacket(kControlFd);
    if (request.fds.empty()) return 0;
    is_action = request.fds.size() > 2;
    step = StartStep(request);
  }
  return 1;
}

}  // namespace
}  // namespace wheelfarm

// The argument is the limit on processes, or 0 for none.
int main(int argc, char** argv) {
  if (argc > 1) wheelfarm::LimitProcesses(std::strtoul(argv[1], nullptr, 10));
  return wheelfarm::Serve();
}
