// The edge cases of sockets. Each talks only to others that it has made.
#include "edges.h"
#include <arpa/inet.h>
#include <netinet/tcp.h>
#include <sys/sendfile.h>
#include <sys/un.h>

typedef struct { struct sockaddr_storage bytes; socklen_t size; } Address;
#define AT(address) (void *)&(address).bytes, (address).size

static int ends[2];

static Address ip(const char *name, int port) {
  struct sockaddr_in v4 = {AF_INET, htons(port)};
  struct sockaddr_in6 v6 = {AF_INET6, htons(port)};
  Address address = {.size = inet_pton(AF_INET6, name, &v6.sin6_addr) ? sizeof v6 : (inet_pton(AF_INET, name, &v4.sin_addr), sizeof v4)};
  memcpy(&address.bytes, address.size == sizeof v6 ? (void *)&v6 : &v4, address.size);
  return address;
}

static Address path(const char *name) {
  Address address = {{AF_UNIX}, 2 + strlen(name)};
  strcpy(((struct sockaddr_un *)&address.bytes)->sun_path, name);
  return address;
}

static Address name_of(int fd) {
  Address address = {.size = sizeof address.bytes};
  OK(getsockname(fd, (void *)&address.bytes, &address.size));
  return address;
}

static int port_of(int fd) {
  Address address = name_of(fd);
  return ntohs(((struct sockaddr_in *)&address.bytes)->sin_port);
}

static int host_of(int fd) {
  Address address = name_of(fd);
  return ntohl(((struct sockaddr_in *)&address.bytes)->sin_addr.s_addr);
}

static int bind_to(int fd, Address address) { return bind(fd, AT(address)); }
static int connect_to(int fd, Address address) { return connect(fd, AT(address)); }
static int send_to(int fd, int count, Address address) { return sendto(fd, buffer, count, 0, AT(address)); }
static int peer(int fd) { return getpeername(fd, (void *)buffer, &(socklen_t){128}); }
static int take(int fd, int count, int flags) { return recv(fd, buffer, count, flags | MSG_DONTWAIT); }
static int give(int fd, int count) { return send(fd, buffer, count, MSG_DONTWAIT | MSG_NOSIGNAL); }
static int set(int fd, int level, int name, int value) { return setsockopt(fd, level, name, &value, sizeof value); }
static int tcp(void) { return OK(socket(AF_INET, SOCK_STREAM, 0)); }
static int udp(void) { return OK(socket(AF_INET, SOCK_DGRAM, 0)); }
static int local(int type) { return OK(socket(AF_UNIX, type, 0)); }
static void settle(void) { usleep(20000); }

static int get(int fd, int level, int name) {
  int value;
  return getsockopt(fd, level, name, &value, &(socklen_t){sizeof value}) ?: value;
}

static int ask(int fd, int request) {
  int value;
  return ioctl(fd, request, &value) ?: value;
}

static int bound(int fd) { return OK(bind_to(fd, ip("127.0.0.1", 0))), fd; }

// Returns the listener.
static int connect_ends(void) {
  int listener = bound(tcp());
  OK(listen(listener, 9)), OK(connect_to(ends[0] = tcp(), name_of(listener)));
  ends[1] = OK(accept(listener, 0, 0));
  return listener;
}

CASE(making) {
  IS(socket(99, SOCK_STREAM, 0), -EAFNOSUPPORT); IS(socket(AF_INET, 0, 0), -ESOCKTNOSUPPORT);
  IS(socket(AF_INET, 11, 0), -EINVAL); IS(socket(AF_INET, 0x101, 0), -EINVAL);
  IS(socket(AF_INET, SOCK_STREAM, IPPROTO_UDP), -EPROTONOSUPPORT); IS(socket(AF_INET, SOCK_STREAM, -1), -EINVAL);
  IS(socket(AF_INET, SOCK_RAW, 0), -EPROTONOSUPPORT); IS(socket(AF_INET, SOCK_RAW, IPPROTO_ICMP), -EPERM);
  IS(socket(AF_UNIX, SOCK_STREAM, 2), -EPROTONOSUPPORT); IS(socket(AF_UNIX, SOCK_RDM, 0), -ESOCKTNOSUPPORT);
  IS(socket(AF_NETLINK, SOCK_STREAM, 0), -ESOCKTNOSUPPORT); IS(socket(AF_PACKET, SOCK_RAW, 0), -EPERM);
  IS(socketpair(AF_INET, SOCK_STREAM, 0, ends), -EOPNOTSUPP); IS(socketpair(AF_UNIX, SOCK_STREAM, 0, NOWHERE), -EFAULT);
  IS(listen(open("/", O_RDONLY), 1), -ENOTSOCK); IS(accept(udp(), 0, 0), -EOPNOTSUPP); IS(accept(tcp(), 0, 0), -EINVAL);
  IS(listen(local(SOCK_STREAM), 1), -EINVAL); IS(shutdown(tcp(), 3), -EINVAL); IS(shutdown(tcp(), SHUT_RD), -ENOTCONN);
  IS(shutdown(udp(), SHUT_RD), -ENOTCONN); IS(shutdown(local(SOCK_STREAM), SHUT_RD), 0); IS(peer(tcp()), -ENOTCONN);
  IS(take(tcp(), 1, 0), -ENOTCONN); IS(take(udp(), 1, 0), -EAGAIN); IS(take(local(SOCK_STREAM), 1, 0), -EINVAL);
  IS(take(local(SOCK_SEQPACKET), 1, 0), -ENOTCONN); IS(give(tcp(), 1), -EPIPE); IS(give(udp(), 1), -EDESTADDRREQ);
  IS(give(local(SOCK_STREAM), 1), -ENOTCONN); IS(give(local(SOCK_DGRAM), 1), -ENOTCONN);
  IS(events_of(tcp()), POLLOUT | POLLHUP); IS(events_of(udp()), POLLOUT);
  IS(events_of(local(SOCK_STREAM)), POLLOUT | POLLHUP); IS(read(tcp(), buffer, 0), 0);
  IS(take(udp(), 1, MSG_OOB), -EAGAIN); IS(take(local(SOCK_DGRAM), 1, MSG_OOB), -EOPNOTSUPP);
  IS(lseek(tcp(), 0, SEEK_SET), -ESPIPE); IS(fsync(tcp()), -EINVAL);
  IS(getsockname(tcp(), (void *)buffer, &(socklen_t){-1}), -EINVAL);
  IS(getsockname(tcp(), NOWHERE, &(socklen_t){0}), 0);
  struct pollfd entry = {udp(), POLLWRBAND};
  IS(poll(&entry, 1, 0), 1);
}

IN_FOLDER(binding) {
  Address any = ip("0.0.0.0", 0), six = ip("::1", 0);
  int fd = bound(tcp()), other = tcp();
  IS(bind_to(fd, any), -EINVAL); IS(bind_to(tcp(), name_of(fd)), -EADDRINUSE); IS(bind_to(udp(), name_of(fd)), 0);
  IS(bind_to(tcp(), ip("0.0.0.0", port_of(fd))), -EADDRINUSE); IS(bind(other, (void *)&any, 15), -EINVAL);
  IS(bind(other, (void *)buffer, 129), -EINVAL); IS(bind(other, NOWHERE, 16), -EFAULT);
  IS(bind_to(other, six), -EAFNOSUPPORT);
  any.bytes.ss_family = AF_UNSPEC;
  IS(bind_to(other, any), 0); IS(bind_to(udp(), ip("127.255.255.255", 0)), 0);
  fd = local(SOCK_STREAM);
  IS(bind_to(fd, six), -EINVAL); IS(bind_to(fd, path("none/s")), -ENOENT); IS(bind_to(fd, path("s/")), -ENOENT);
  IS(bind_to(fd, path("s")), 0); IS(name_of(fd).size, 4); IS(bind_to(fd, path("t")), -EINVAL);
  IS(access("t", F_OK), -ENOENT); IS(about("s").st_mode, 0140755); IS(open("s", O_RDONLY), -ENXIO);
  IS(connect_to(local(SOCK_STREAM), path("s")), -ECONNREFUSED);
  IS(connect_to(local(SOCK_DGRAM), path("s")), -EPROTOTYPE);
  IS(connect_to(local(SOCK_STREAM), path(".")), -ECONNREFUSED); IS(connect_to(local(SOCK_STREAM), path("")), -EINVAL);
  IS(listen(fd, 0), 0); IS(ask(fd, FIONREAD), -EINVAL); IS(events_of(fd), 0);
  IS(connect_to(other = local(SOCK_STREAM | SOCK_NONBLOCK), path("s")), 0);
  IS(connect_to(local(SOCK_STREAM | SOCK_NONBLOCK), path("s")), -EAGAIN); IS(give(other, 1), 1);
  IS(accept(fd, NOWHERE, &(socklen_t){9}), -EFAULT); IS(events_of(fd), 0);
  IS(events_of(other), POLLIN | POLLOUT | POLLERR | POLLHUP | POLLRDHUP);
  IS(shutdown(fd, SHUT_RDWR) ?: events_of(fd), POLLIN | POLLHUP | POLLRDHUP); IS(accept(fd, 0, 0), -EINVAL);
  IS(bind_to(other = local(SOCK_DGRAM), path("")) ?: name_of(other).size, 8);
}

CASE(tcp_connections) {
  int listener = connect_ends(), fd = tcp();
  Address address = name_of(listener), nobody = name_of(bound(tcp())), none = {.size = 16};
  IS(connect_to(ends[0], address), -EISCONN); IS(connect_to(listener, address), -EISCONN);
  IS(listen(ends[0], 1), -EINVAL); IS(bind_to(ends[1], ip("0.0.0.0", 0)), -EINVAL);
  IS(ask(listener, FIONREAD), -EINVAL); IS(take(listener, 1, 0), -ENOTCONN); IS(give(listener, 1), -EPIPE);
  IS(send_to(ends[0], 9, nobody), 9);
  settle();
  IS(take(ends[1], 0, 0), 0); IS(recv(ends[1], NOWHERE, 9, 0), -EFAULT); IS(recv(ends[1], NOWHERE, 2, MSG_TRUNC), 2);
  IS(ask(ends[1], FIONREAD), 7); IS(take(ends[1], 99, MSG_PEEK | MSG_WAITALL), 7);
  IS(take(ends[1], 1, MSG_OOB), -EINVAL); IS(take(ends[1], 1, MSG_ERRQUEUE), -EAGAIN);
  IS(set(ends[1], SOL_SOCKET, SO_RCVLOWAT, 8) ?: events_of(ends[1]), POLLOUT);
  IS(give(ends[0], 1) + await(ends[1], POLLIN), 2); IS(take(ends[1], 99, 0), 8); IS(take(ends[1], 0, 0), -EAGAIN);
  IS(send(ends[0], NOWHERE, 1, 0), -EFAULT);
  OK(shutdown(ends[0], SHUT_WR)), settle();
  IS(events_of(ends[0]), POLLOUT); IS(events_of(ends[1]), POLLIN | POLLOUT | POLLRDHUP); IS(give(ends[0], 0), -EPIPE);
  OK(shutdown(ends[1], SHUT_WR)), settle();
  IS(events_of(ends[0]), POLLIN | POLLOUT | POLLHUP | POLLRDHUP); IS(peer(ends[0]), -ENOTCONN);
  IS(shutdown(ends[0], SHUT_RD), -ENOTCONN); IS(take(ends[0], 1, 0), 0); IS(connect_to(fd, nobody), -ECONNREFUSED);
  IS(events_of(fd), POLLOUT | POLLHUP); IS(take(fd, 1, 0), -ENOTCONN); IS(connect_to(fd, address), 0);
  ends[1] = OK(accept(listener, 0, 0));
  IS(connect_to(fd, none), 0); IS(peer(fd), -ENOTCONN); settle(); IS(take(ends[1], 1, 0), -ECONNRESET);
  fd = OK(socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK, 0));
  IS(connect_to(fd, nobody), -EINPROGRESS); settle();
  IS(events_of(fd), POLLIN | POLLOUT | POLLERR | POLLHUP | POLLRDHUP); IS(get(fd, SOL_SOCKET, SO_ERROR), ECONNREFUSED);
  IS(take(fd, 1, 0), 0); IS(connect_to(fd, nobody), -ECONNABORTED); IS(connect_to(fd, address), -EINPROGRESS); settle();
  IS(connect_to(fd, address), 0); IS(connect_to(fd, address), -EISCONN);
  close(listener), settle();
  IS(events_of(fd), POLLIN | POLLOUT | POLLERR | POLLHUP | POLLRDHUP); IS(give(fd, 1), -ECONNRESET);
  IS(give(fd, 1), -EPIPE); IS(take(fd, 1, 0), 0);
  close(connect_ends());
  IS(bind_to(tcp(), name_of(ends[1])), -EADDRINUSE);
  give(ends[1], 3), close(ends[1]), settle();
  IS(give(ends[0], 1), 1); settle(); IS(events_of(ends[0]), POLLIN | POLLOUT | POLLERR | POLLHUP | POLLRDHUP);
  IS(take(ends[0], 9, 0), 3); IS(take(ends[0], 9, 0), 0); IS(give(ends[0], 1), -EPIPE);
}

CASE(tcp_resets) {
  connect_ends(), shutdown(ends[0], SHUT_WR), give(ends[1], 3), settle(), close(ends[0]), settle();
  IS(take(ends[1], 1, 0), 0); IS(get(ends[1], SOL_SOCKET, SO_ERROR), EPIPE);
  connect_ends(), give(ends[1], 3), shutdown(ends[0], SHUT_WR), shutdown(ends[1], SHUT_WR), settle(), close(ends[0]), settle();
  IS(get(ends[1], SOL_SOCKET, SO_ERROR), 0);
  connect_ends(), shutdown(ends[0], SHUT_RDWR), settle(), give(ends[1], 3), settle();
  IS(take(ends[0], 9, 0), -ECONNRESET); IS(give(ends[1], 1), -EPIPE);
}

CASE(udp_datagrams) {
  int fd = udp(), receiver = bound(udp()), six = OK(socket(AF_INET6, SOCK_DGRAM, 0));
  Address address = name_of(receiver), none = {.size = 16};
  IS(send_to(fd, 65508, address), -EMSGSIZE); IS(send_to(fd, 1, ip("127.0.0.1", 0)), -EINVAL);
  IS(send_to(fd, 0, address), 0); IS(send_to(fd, 9, address), 9); IS(send_to(six, 7, address), 7);
  IS(send_to(fd, 5, address), 5); IS(host_of(fd), 0);
  settle();
  IS(ask(receiver, FIONREAD), 0); IS(take(receiver, 9, 0), 0); IS(take(receiver, 0, MSG_PEEK | MSG_TRUNC), 9);
  IS(recv(receiver, last_bytes(2), 9, 0), -EFAULT); IS(take(receiver, 2, 0), 2);
  IS(recv(receiver, NOWHERE, 9, 0), -EFAULT); IS(take(receiver, 9, 0), -EAGAIN);
  IS(connect_to(fd, address) ?: host_of(fd), 0x7f000001); IS(writev(fd, NOWHERE, 0), 0);
  SAYS(next_read(receiver), "(nothing)"); IS(connect_to(fd, none) ?: host_of(fd), 0); IS(port_of(fd), 0);
  IS(peer(fd), -ENOTCONN); IS(connect_to(six, address), 0); IS(connect_to(fd, ip("127.0.0.1", 0)), 0);
  IS(peer(fd), -ENOTCONN); IS(connect_to(receiver, name_of(bound(udp()))) ?: connect_to(fd, address), 0);
  IS(give(fd, 1), 1); settle(); IS(events_of(fd), POLLOUT | POLLERR); IS(take(fd, 1, 0), -ECONNREFUSED);
  IS(take(fd, 1, 0), -EAGAIN); IS(shutdown(fd, SHUT_RD), 0); IS(take(fd, 1, 0), -EAGAIN); IS(recv(fd, buffer, 1, 0), 0);
}

CASE(unix_pairs) {
  OK(socketpair(AF_UNIX, SOCK_STREAM, 0, ends));
  IS(take(ends[1], 0, 0), -EAGAIN); IS(give(ends[0], 0), 0); IS(send_to(ends[0], 1, path("s")), -EISCONN);
  IS(send(ends[0], last_bytes(2), 9, 0), -EFAULT); IS(give(ends[0], 5), 5);
  IS(recv(ends[1], last_bytes(2), 9, 0), -EFAULT); IS(take(ends[1], 2, MSG_TRUNC), 2);
  IS(take(ends[1], 1, MSG_ERRQUEUE), 1);
  close(ends[1]);
  IS(events_of(ends[0]), POLLIN | POLLOUT | POLLERR | POLLHUP | POLLRDHUP); IS(give(ends[0], 1), -EPIPE);
  IS(take(ends[0], 1, 0), -ECONNRESET); IS(take(ends[0], 1, 0), 0); IS(peer(ends[0]), 0);
  OK(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends));
  IS(send_to(ends[0], 3, path("s")) + give(ends[0], 4), 7); IS(ask(ends[1], FIONREAD), 7);
  IS(take(ends[1], 1, MSG_TRUNC), 3); IS(give(ends[0], sizeof buffer * 64), -EMSGSIZE); close(ends[0]);
  IS(give(ends[1], 1), -EPIPE); IS(take(ends[1], 9, 0), 4); IS(take(ends[1], 9, 0), 0);
  OK(socketpair(AF_UNIX, SOCK_DGRAM, 0, ends));
  IS(give(ends[1], 2), 2); IS(shutdown(ends[1], SHUT_RD), 0); IS(take(ends[1], 1, 0), -EAGAIN);
  IS(give(ends[0], 1), -EPIPE);
  close(ends[1]);
  IS(events_of(ends[0]), POLLIN | POLLOUT); IS(give(ends[0], 1), -ECONNREFUSED); IS(give(ends[0], 1), -ENOTCONN);
}

static int pass(int fd, int level, int type, int length, int passed) {
  union { struct cmsghdr header; char bytes[64]; } control = {{length, level, type}};
  for (int i = 0; i < 8; i++) ((int *)CMSG_DATA(&control.header))[i] = passed;
  return sendmsg(fd, &(struct msghdr){0, 0, &(struct iovec){"x", 1}, 1, &control, CMSG_ALIGN(length) ?: 32}, 0);
}

// The count, the flags, and the type and size of the first control message.
static char *collect(int fd, int room, int flags) {
  union { struct cmsghdr header; char bytes[64]; } control = {};
  struct msghdr header = {0, 0, &(struct iovec){buffer, 9}, 1, &control, room};
  int count = recvmsg(fd, &header, flags | MSG_DONTWAIT), size = control.header.cmsg_len;
  return text("%d %#x %d %d", count, header.msg_flags, control.header.cmsg_type, size ? size - (int)CMSG_LEN(0) : 0);
}

CASE(control_messages) {
  OK(socketpair(AF_UNIX, SOCK_STREAM, 0, ends));
  IS(pass(ends[0], SOL_SOCKET, SCM_RIGHTS, 0, 0), -EINVAL);
  IS(pass(ends[0], SOL_SOCKET, SCM_RIGHTS, CMSG_LEN(4), 77), -EBADF);
  IS(pass(ends[0], SOL_SOCKET, 99, CMSG_LEN(4), 0), -EINVAL);
  IS(pass(ends[0], SOL_SOCKET, SCM_CREDENTIALS, CMSG_LEN(12), 1), -EPERM); IS(pass(ends[0], 99, 99, CMSG_LEN(4), 0), 1);
  IS(pass(ends[0], SOL_SOCKET, SCM_RIGHTS, CMSG_LEN(13), 0), 1); IS(give(ends[0], 1), 1);
  SAYS(collect(ends[1], 0, MSG_PEEK), "2 0x8 0 0");
  SAYS(collect(ends[1], CMSG_LEN(9), MSG_CMSG_CLOEXEC), "2 0x40000008 1 8"); SAYS(collect(ends[1], 64, 0), "1 0 0 0");
  OK(set(ends[1], SOL_SOCKET, SO_PASSCRED, 1));
  IS(give(ends[0], 1), 1); SAYS(collect(ends[1], CMSG_LEN(5), MSG_PEEK), "1 0x8 2 5");
  SAYS(collect(ends[1], CMSG_LEN(0), MSG_PEEK), "1 0x8 2 0"); SAYS(collect(ends[1], 64, 0), "1 0 2 12");
  IS(sendmsg(ends[0], NOWHERE, 0), -EFAULT); IS(sendmsg(ends[0], &(struct msghdr){.msg_iovlen = 1025}, 0), -EMSGSIZE);
  IS(recvmsg(ends[1], &(struct msghdr){buffer, -1}, MSG_DONTWAIT), -EINVAL);
  IS(sendmsg(ends[0], &(struct msghdr){buffer, 200}, 0), -EISCONN);
}

CASE(batches) {
  struct iovec piece = {buffer, sizeof buffer};
  struct mmsghdr three[3] = {{{0, 0, &piece, 1}}, {{0, 0, &piece, 1}}, {{0, 0, &piece, 1}}};
  OK(socketpair(AF_UNIX, SOCK_DGRAM, 0, ends));
  IS(recvmmsg(-1, three, 0, 0, 0), -EBADF); IS(sendmmsg(ends[0], NOWHERE, 0, 0), 0);
  IS(recvmmsg(ends[1], three, 3, MSG_DONTWAIT, &(struct timespec){-1}), -EINVAL);
  IS(give(ends[0], 1) + give(ends[0], 2), 3); IS(recvmmsg(ends[1], three, 3, MSG_WAITFORONE, 0), 2);
  IS(three[1].msg_len, 2); IS(give(ends[0], 1) + give(ends[0], 2), 3);
  IS(recvmmsg(ends[1], three, 3, 0, &(struct timespec){}), 1);
  if (!fork()) settle(), give(ends[0], 3), settle(), give(ends[0], 4), _exit(0);
  IS(recvmmsg(ends[1], three, 3, 0, 0), 3); IS(three[2].msg_len, 4);
  OK(socketpair(AF_UNIX, SOCK_STREAM, 0, ends)), OK(set(ends[0], SOL_SOCKET, SO_SNDBUF, 50000));
  if (!fork()) for (close(ends[0]);; settle()) if (read(ends[1], buffer, sizeof buffer) < 1) _exit(0);
  IS(sendmmsg(ends[0], three, 3, 0), 3); IS(three[2].msg_len, 262144);
  int file = OK(memfd_create("", 0));
  IS(ftruncate(file, 300000) ?: sendfile(ends[0], file, 0, 400000), 300000);
}

CASE(options) {
  int fd = tcp(), six = OK(socket(AF_INET6, SOCK_STREAM, 0));
  IS(get(fd, SOL_SOCKET, 999), -ENOPROTOOPT); IS(get(fd, 999, 1), -EOPNOTSUPP); IS(set(fd, 999, 1, 1), -ENOPROTOOPT);
  IS(get(udp(), SOL_TCP, TCP_NODELAY), -EOPNOTSUPP); IS(get(fd, SOL_IPV6, IPV6_V6ONLY), -EOPNOTSUPP);
  IS(get(local(SOCK_STREAM), SOL_TCP, TCP_NODELAY), -EOPNOTSUPP); IS(get(six, 999, 1), -ENOPROTOOPT);
  IS(setsockopt(fd, SOL_SOCKET, SO_KEEPALIVE, buffer, 3), -EINVAL);
  IS(set(fd, SOL_SOCKET, SO_KEEPALIVE, 5) ?: get(fd, SOL_SOCKET, SO_KEEPALIVE), 1);
  IS(set(fd, SOL_SOCKET, SO_DEBUG, 1), -EACCES); IS(set(fd, SOL_SOCKET, SO_SNDLOWAT, 1), -ENOPROTOOPT);
  IS(set(fd, SOL_SOCKET, SO_RCVLOWAT, 0) ?: get(fd, SOL_SOCKET, SO_RCVLOWAT), 1);
  IS(set(fd, SOL_SOCKET, SO_PRIORITY, 7), -EPERM); IS(set(fd, SOL_SOCKET, SO_TYPE, 1), -ENOPROTOOPT);
  IS(set(fd, SOL_SOCKET, SO_SNDBUFFORCE, 1), -EPERM);
  IS(set(fd, SOL_SOCKET, SO_RCVBUF, 5000) ?: get(fd, SOL_SOCKET, SO_RCVBUF), 10000);
  IS(get(local(SOCK_STREAM), SOL_SOCKET, SO_PEERCRED), 0); IS(set(fd, SOL_SOCKET, SO_LINGER, 1), -EINVAL);
  IS(setsockopt(fd, SOL_SOCKET, SO_LINGER, &(struct linger){5, 6}, 8), 0);
  IS(setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){0, 1000000}, sizeof(struct timeval)), -EDOM);
  IS(set(fd, SOL_IP, IP_TTL, 0), -EINVAL); IS(set(fd, SOL_IP, IP_TTL, 256), -EINVAL);
  IS(set(fd, SOL_IP, IP_TTL, -1) ?: get(fd, SOL_IP, IP_TTL), 64); IS(set(fd, SOL_IP, IP_MTU_DISCOVER, 9), -EINVAL);
  IS(set(six, SOL_IPV6, IPV6_UNICAST_HOPS, 256), -EINVAL);
  IS(set(six, SOL_IPV6, IPV6_TCLASS, -1) ?: get(six, SOL_IPV6, IPV6_TCLASS), 0);
  IS(set(fd, SOL_TCP, TCP_KEEPIDLE, 0), -EINVAL); IS(set(fd, SOL_TCP, TCP_KEEPINTVL, 32768), -EINVAL);
  IS(set(fd, SOL_TCP, TCP_KEEPCNT, 128), -EINVAL); IS(set(fd, SOL_TCP, TCP_USER_TIMEOUT, -1), -EINVAL);
  IS(set(fd, SOL_TCP, TCP_SYNCNT, 0), -EINVAL);
  IS(set(bound(fd), SOL_IP, IP_TOS, 0x10) ?: get(fd, SOL_IP, IP_TOS), 0x10);
}
