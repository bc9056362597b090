// How the worker talks to the step runner inside a sandbox, over a SOCK_SEQPACKET socket. No libraries: the runner
// is static, and must stay small.
//
//   runner -> worker, once:   one byte, with the three listening sockets attached
//   worker -> runner:         the directory, NAME=VALUE for each variable, "", then the arguments, each ended by a NUL,
//                             with the descriptor for the step's output attached, and perhaps one for its input
//                             and then one for its errors
//   runner -> worker:         one byte: the step's exit status, or 128 plus its signal
//
// A step with a descriptor for its errors is an action. No process of it is left by the time of the reply.
//
// The runner ends when the socket closes, and the kernel then ends every other process in the sandbox.
#pragma once

#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstring>
#include <string>
#include <vector>

namespace wheelfarm {

inline constexpr int kControlFd = 3;

// These ports are on the sandbox's own loopback.
inline constexpr int kCachePort = 7101;
inline constexpr int kProxyPort = 7102;
inline constexpr int kExecutionPort = 7103;

struct Packet {
  // This is empty once the other side has closed the socket.
  std::string bytes;
  // There are at most three, and the receiver owns them.
  std::vector<int> fds;
};

inline constexpr std::size_t kPacketControlBytes = CMSG_SPACE(3 * sizeof(int));

inline bool SendPacket(int socket, Packet packet) {
  iovec data{packet.bytes.data(), packet.bytes.size()};
  alignas(cmsghdr) std::array<char, kPacketControlBytes> control{};
  msghdr message{.msg_iov = &data, .msg_iovlen = 1};
  if (const std::size_t size = packet.fds.size() * sizeof(int); size > 0) {
    message.msg_control = control.data();
    message.msg_controllen = CMSG_SPACE(size);
    auto* header = reinterpret_cast<cmsghdr*>(control.data());
    header->cmsg_len = CMSG_LEN(size);
    header->cmsg_level = SOL_SOCKET;
    header->cmsg_type = SCM_RIGHTS;
    std::memcpy(CMSG_DATA(header), packet.fds.data(), size);
  }
  return TEMP_FAILURE_RETRY(sendmsg(socket, &message, MSG_NOSIGNAL)) >= 0;
}

inline Packet ReceivePacket(int socket) {
  Packet packet{std::string(256 << 10, '\0'), {}};
  iovec data{packet.bytes.data(), packet.bytes.size()};
  alignas(cmsghdr) std::array<char, kPacketControlBytes> control{};
  msghdr message{.msg_iov = &data, .msg_iovlen = 1, .msg_control = control.data(), .msg_controllen = control.size()};
  const ssize_t size = TEMP_FAILURE_RETRY(recvmsg(socket, &message, MSG_CMSG_CLOEXEC));
  if (size <= 0) return {};
  packet.bytes.resize(size);
  if (const cmsghdr* header = CMSG_FIRSTHDR(&message); header != nullptr && header->cmsg_type == SCM_RIGHTS) {
    packet.fds.resize((header->cmsg_len - CMSG_LEN(0)) / sizeof(int));
    std::memcpy(packet.fds.data(), CMSG_DATA(header), packet.fds.size() * sizeof(int));
  }
  return packet;
}

}  // namespace wheelfarm
