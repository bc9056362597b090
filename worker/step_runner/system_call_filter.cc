#include "worker/step_runner/system_call_filter.h"

#include <linux/audit.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <vector>

namespace wheelfarm {
namespace {

using Program = std::vector<sock_filter>;

constexpr uint32_t kFirstX32Call = 0x40000000;
constexpr uint32_t kNewNamespaces =
    CLONE_NEWUSER | CLONE_NEWNS | CLONE_NEWNET | CLONE_NEWPID | CLONE_NEWIPC | CLONE_NEWUTS | CLONE_NEWCGROUP;

sock_filter Load(std::size_t offset) { return BPF_STMT(BPF_LD | BPF_W | BPF_ABS, static_cast<uint32_t>(offset)); }
// Loads the low half of an argument, which is all that the kernel reads of the arguments checked here.
sock_filter LoadArgument(std::size_t index) { return Load(offsetof(seccomp_data, args) + index * sizeof(uint64_t)); }
sock_filter Fail(uint32_t error) { return BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | error); }
sock_filter Allow() { return BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW); }

// Runs `body`, which must return, if the loaded word passes the test.
void AddIf(Program& program, uint16_t test, uint32_t value, const Program& body) {
  program.push_back(
      BPF_JUMP(static_cast<uint16_t>(BPF_JMP | test | BPF_K), value, 0, static_cast<uint8_t>(body.size())));
  program.insert(program.end(), body.begin(), body.end());
}

void AddForEach(Program& program, std::initializer_list<uint32_t> values, sock_filter outcome) {
  for (const uint32_t value : values) AddIf(program, BPF_JEQ, value, {outcome});
}

void AddChecksOfArguments(Program& program) {
  Program namespaces = {LoadArgument(0)};
  AddIf(namespaces, BPF_JSET, kNewNamespaces, {Fail(EPERM)});
  namespaces.push_back(Allow());
  for (const uint32_t call : {SYS_clone, SYS_unshare}) AddIf(program, BPF_JEQ, call, namespaces);

  // A socket of AF_VSOCK reaches beyond a network namespace.
  Program families = {LoadArgument(0)};
  AddForEach(families, {AF_UNIX, AF_INET, AF_INET6, AF_NETLINK}, Allow());
  families.push_back(Fail(EAFNOSUPPORT));
  for (const uint32_t call : {SYS_socket, SYS_socketpair}) AddIf(program, BPF_JEQ, call, families);

  Program typing = {LoadArgument(1)};
  AddForEach(typing, {TIOCSTI, TIOCLINUX}, Fail(EPERM));
  typing.push_back(Allow());
  AddIf(program, BPF_JEQ, SYS_ioctl, typing);
}

}  // namespace

bool FilterSystemCalls(bool pretend_chown) {
  // The 32-bit interfaces number their calls otherwise, and would get round all the rest.
  Program program = {Load(offsetof(seccomp_data, arch)), BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, AUDIT_ARCH_X86_64, 1, 0),
                     Fail(ENOSYS), Load(offsetof(seccomp_data, nr))};
  AddIf(program, BPF_JGE, kFirstX32Call, {Fail(ENOSYS)});
  // A filter cannot see clone3's flags. Libraries take ENOSYS for an old kernel, and do without these.
  AddForEach(program, {SYS_clone3, SYS_io_uring_setup, SYS_io_uring_enter, SYS_io_uring_register}, Fail(ENOSYS));
  AddForEach(program, {SYS_setns,         SYS_mount,           SYS_umount2,         SYS_pivot_root,
                       SYS_open_tree,     SYS_move_mount,      SYS_fsopen,          SYS_fsconfig,
                       SYS_fsmount,       SYS_fspick,          SYS_mount_setattr,   SYS_open_by_handle_at,
                       SYS_bpf,           SYS_perf_event_open, SYS_userfaultfd,     SYS_keyctl,
                       SYS_add_key,       SYS_request_key,     SYS_init_module,     SYS_finit_module,
                       SYS_delete_module, SYS_kexec_load,      SYS_kexec_file_load, SYS_syslog,
                       SYS_quotactl,      SYS_modify_ldt},
             Fail(EPERM));
  if (pretend_chown) AddForEach(program, {SYS_chown, SYS_fchown, SYS_lchown, SYS_fchownat}, Fail(0));
  AddChecksOfArguments(program);
  program.push_back(Allow());
  sock_fprog filter{static_cast<uint16_t>(program.size()), program.data()};
  // Otherwise kernels before 5.16 turn speculation off, which slows a compile.
  return prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
         (syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_SPEC_ALLOW, &filter) == 0 ||
          prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) == 0);
}

}  // namespace wheelfarm
