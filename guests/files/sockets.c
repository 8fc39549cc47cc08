// Unix sockets and the loopback. Every socket that is reached is one that the case has made.
#include "files.h"
#include <arpa/inet.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <netinet/tcp.h>
#include <stddef.h>
#include <sys/socket.h>
#include <sys/un.h>

static char big[1 << 20];

typedef struct { union { struct sockaddr any; struct sockaddr_in v4; struct sockaddr_in6 v6; struct sockaddr_un local; }; socklen_t size; } Address;

static Address address_of(int fd) {
  Address address = {.size = sizeof address.local};
  OK(getsockname(fd, &address.any, &address.size));
  return address;
}

static int dial(int fd, Address address) { return connect(fd, &address.any, address.size); }

static int on_loopback(int type) {
  int fd = OK(socket(AF_INET, type, 0));
  OK(bind(fd, (void *)&(struct sockaddr_in){AF_INET, 0, {htonl(INADDR_LOOPBACK)}}, 16));
  return fd;
}

static int option(int fd, int level, int name) {
  int value;
  OK(getsockopt(fd, level, name, &value, &(socklen_t){sizeof value}));
  return value;
}

static void tcp_pair(int ends[2]) {
  int listener = on_loopback(SOCK_STREAM);
  OK(listen(listener, 1));
  OK(dial(ends[0] = socket(AF_INET, SOCK_STREAM, 0), address_of(listener)));
  ends[1] = OK(accept(listener, 0, 0));
  close(listener);
}

CASE(streams) {
  int ends[2];
  struct ucred peer;
  OK(socketpair(AF_UNIX, SOCK_STREAM, 0, ends));
  PUT(ends[0], "ab"), PUT(ends[0], "cd");
  CHECK(recv(ends[1], big, 3, MSG_PEEK) == 3 && read(ends[1], big, 1) == 1);
  GET(ends[1], "bcd");
  FAILS(recv(ends[1], big, 1, MSG_DONTWAIT), EAGAIN);
  CHECK(getsockopt(ends[0], SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer}) == 0 && peer.pid == getpid());
  if (!fork()) _exit(write(ends[0], big, sizeof big) != sizeof big);
  CHECK(recv(ends[1], big, sizeof big, MSG_WAITALL) == sizeof big && wait(0) > 0);
  OK(setsockopt(ends[1], SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){0, 4000}, sizeof(struct timeval)));
  FAILS(read(ends[1], big, 1), EAGAIN);
  OK(shutdown(ends[0], SHUT_WR));
  CHECK(events_of(ends[1]) == (POLLIN | POLLOUT | POLLRDHUP) && STATUS_OF(write(ends[0], "x", 1)) == SIGPIPE);
  FAILS(send(ends[0], "x", 1, MSG_NOSIGNAL), EPIPE);
  GET(ends[1], "");
  PUT(ends[1], "unread");
  close(ends[0]);
  CHECK(events_of(ends[1]) & POLLHUP);
  FAILS(read(ends[1], big, 1), ECONNRESET);
}

CASE(packets) {
  int ends[2];
  OK(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends));
  PUT(ends[0], "long one"), PUT(ends[0], "two");
  CHECK(recv(ends[1], big, 2, MSG_TRUNC) == 8);
  GET(ends[1], "two");
  FAILS(write(ends[0], big, sizeof big), EMSGSIZE);
  struct mmsghdr messages[2] = {{{.msg_iov = &(struct iovec){big, 3}, .msg_iovlen = 1}}, {{.msg_iov = &(struct iovec){big, 5}, .msg_iovlen = 1}}};
  CHECK(sendmmsg(ends[0], messages, 2, 0) == 2 && messages[1].msg_len == 5);
  messages[1].msg_hdr.msg_iov->iov_len = 4;
  CHECK(recvmmsg(ends[1], messages, 2, 0, 0) == 2 && messages[1].msg_len == 4 && messages[1].msg_hdr.msg_flags & MSG_TRUNC);
  close(ends[0]);
  GET(ends[1], "");
}

IN_FOLDER(names) {
  Address path = {.local = {AF_UNIX, "s"}, sizeof path.local}, from = {.size = sizeof from.local};
  int listener = socket(AF_UNIX, SOCK_STREAM, 0), client = socket(AF_UNIX, SOCK_STREAM, 0);
  FAILS(dial(client, path), ENOENT);
  OK(bind(listener, &path.any, path.size));
  FAILS(bind(client, &path.any, path.size), EADDRINUSE);
  FAILS(dial(client, path), ECONNREFUSED);
  FAILS(dial(socket(AF_UNIX, SOCK_DGRAM, 0), path), EPROTOTYPE);
  CHECK(S_ISSOCK(about("s").st_mode) && address_of(listener).size == 4 && address_of(client).size == 2);
  OK(listen(listener, 0)), OK(dial(client, path));
  FAILS(dial(socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0), path), EAGAIN);
  PUT(client, "early");
  GET(OK(accept(listener, 0, 0)), "early");
  int first = socket(AF_UNIX, SOCK_DGRAM, 0), second = socket(AF_UNIX, SOCK_DGRAM, 0);
  OK(bind(first, &path.any, 2)), OK(bind(second, &path.any, 2));
  Address abstract = address_of(second);
  CHECK(abstract.size == 8 && !abstract.local.sun_path[0] && sendto(first, "x", 1, 0, &abstract.any, abstract.size) == 1);
  CHECK(recvfrom(second, big, 9, 0, &from.any, &from.size) == 1 && from.size == 8);
  OK(dial(second, from));
  close(first);
  FAILS(write(second, "x", 1), ECONNREFUSED);
}

CASE(passing_descriptors) {
  int ends[2], passed[2];
  union { struct cmsghdr header; char bytes[128]; } control = {{CMSG_LEN(sizeof(int)), SOL_SOCKET, SCM_RIGHTS}};
  struct msghdr message = {.msg_iov = &(struct iovec){big, 2}, .msg_iovlen = 1, .msg_control = &control, .msg_controllen = CMSG_SPACE(sizeof(int))};
  OK(socketpair(AF_UNIX, SOCK_STREAM, 0, ends)), OK(pipe(passed));
  OK(setsockopt(ends[1], SOL_SOCKET, SO_PASSCRED, &(int){1}, sizeof(int)));
  *(int *)CMSG_DATA(&control.header) = passed[1];
  CHECK(sendmsg(ends[0], &message, 0) == 2 && sendmsg(ends[0], &message, 0) == 2);
  close(passed[1]);
  message.msg_controllen = sizeof control, message.msg_iov->iov_len = 9;
  CHECK(recvmsg(ends[1], &message, MSG_CMSG_CLOEXEC) == 2);
  struct cmsghdr *first = CMSG_FIRSTHDR(&message), *second = CMSG_NXTHDR(&message, first);
  CHECK(first->cmsg_type == SCM_CREDENTIALS && ((struct ucred *)CMSG_DATA(first))->pid == getpid());
  CHECK(second->cmsg_type == SCM_RIGHTS && second->cmsg_len == CMSG_LEN(sizeof(int)) && !CMSG_NXTHDR(&message, second));
  int fd = *(int *)CMSG_DATA(second);
  CHECK(fcntl(fd, F_GETFD) == FD_CLOEXEC);
  PUT(fd, "through"), close(fd);
  GET(passed[0], "through");
  CHECK(events_of(passed[0]) == 0);
  message.msg_controllen = 0;
  CHECK(recvmsg(ends[1], &message, 0) == 2 && message.msg_flags & MSG_CTRUNC && await(passed[0], POLLIN) == POLLHUP);
}

CASE(connecting) {
  int listener = on_loopback(SOCK_STREAM | SOCK_NONBLOCK), refused = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK, 0);
  Address address = address_of(listener), peer = {.size = sizeof peer.local};
  FAILS(dial(socket(AF_INET, SOCK_STREAM, 0), address), ECONNREFUSED);
  FAILS(dial(refused, address), EINPROGRESS);
  CHECK(await(refused, POLLOUT) & POLLERR && option(refused, SOL_SOCKET, SO_ERROR) == ECONNREFUSED);
  FAILS(accept(listener, 0, 0), EINVAL);
  OK(listen(listener, 5));
  FAILS(accept(listener, 0, 0), EAGAIN);
  FAILS(bind(socket(AF_INET, SOCK_STREAM, 0), &address.any, address.size), EADDRINUSE);
  int client = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK, 0);
  FAILS(read(client, big, 1), ENOTCONN);
  FAILS(getpeername(client, &peer.any, &peer.size), ENOTCONN);
  FAILS(dial(client, address), EINPROGRESS);
  CHECK(await(client, POLLOUT) == POLLOUT && option(client, SOL_SOCKET, SO_ERROR) == 0 && dial(client, address) == 0);
  FAILS(dial(client, address), EISCONN);
  await(listener, POLLIN);
  int server = OK(accept4(listener, &peer.any, &peer.size, SOCK_CLOEXEC));
  CHECK(peer.size == 16 && peer.v4.sin_port == address_of(client).v4.sin_port && address_of(server).v4.sin_port == address.v4.sin_port);
  OK(setsockopt(server, IPPROTO_TCP, TCP_NODELAY, &(int){7}, sizeof(int)));
  CHECK(option(server, IPPROTO_TCP, TCP_NODELAY) == 1 && option(server, SOL_SOCKET, SO_PROTOCOL) == IPPROTO_TCP);
  while (write(client, big, sizeof big) > 0) {}
  CHECK(errno == EAGAIN);
}

CASE(closing) {
  int ends[2];
  signal(SIGPIPE, SIG_IGN);
  tcp_pair(ends);
  PUT(ends[0], "last"), close(ends[0]);
  GET(ends[1], "last"), GET(ends[1], "");
  CHECK(events_of(ends[1]) == (POLLIN | POLLOUT | POLLRDHUP));
  PUT(ends[1], "lost");
  CHECK(await(ends[1], 0) == (POLLERR | POLLHUP));
  FAILS(write(ends[1], "x", 1), EPIPE);
  tcp_pair(ends);
  PUT(ends[1], "unread"), await(ends[0], POLLIN), close(ends[0]);
  FAILS(read(ends[1], big, 1), ECONNRESET);
  tcp_pair(ends);
  OK(setsockopt(ends[0], SOL_SOCKET, SO_LINGER, &(struct linger){1, 0}, sizeof(struct linger))), close(ends[0]);
  FAILS(read(ends[1], big, 1), ECONNRESET);
  FAILS(shutdown(ends[1], SHUT_WR), ENOTCONN);
}

CASE(datagrams) {
  int first = on_loopback(SOCK_DGRAM), second = socket(AF_INET, SOCK_DGRAM, 0), stranger = socket(AF_INET, SOCK_DGRAM, 0);
  Address address = address_of(first), from = {.size = sizeof from.local};
  FAILS(write(second, "x", 1), EDESTADDRREQ);
  FAILS(sendto(second, big, 65508, 0, &address.any, address.size), EMSGSIZE);
  CHECK(sendto(second, "", 0, 0, &address.any, address.size) == 0 && recvfrom(first, big, 9, 0, &from.any, &from.size) == 0);
  CHECK(from.v4.sin_port == address_of(second).v4.sin_port && from.v4.sin_addr.s_addr == htonl(INADDR_LOOPBACK));
  OK(dial(first, from)), PUT(first, "reply");
  GET(second, "reply");
  OK(dial(stranger, address)), PUT(stranger, "x");
  FAILS(read(stranger, big, 1), ECONNREFUSED);
}

CASE(version_six) {
  int listener = socket(AF_INET6, SOCK_STREAM, 0);
  Address address = {.v6 = {AF_INET6}, sizeof address.v6}, peer = address;
  if (listener < 0) return CHECK(errno == EAFNOSUPPORT);
  inet_pton(AF_INET6, "::ffff:127.0.0.1", &address.v6.sin6_addr);
  OK(bind(listener, &address.any, address.size)), OK(listen(listener, 1));
  OK(dial(socket(AF_INET, SOCK_STREAM, 0), (Address){.v4 = {AF_INET, address_of(listener).v6.sin6_port, {htonl(INADDR_LOOPBACK)}}, 16}));
  OK(accept(listener, &peer.any, &peer.size));
  CHECK(peer.size == 28 && !memcmp(&peer.v6.sin6_addr, &address.v6.sin6_addr, 16));
}

CASE(interfaces) {
  struct ifaddrs *list;
  int found = 0;
  OK(getifaddrs(&list));
  for (; list; list = list->ifa_next)
    if (list->ifa_addr && list->ifa_addr->sa_family == AF_INET && !strcmp(list->ifa_name, "lo"))
      found += list->ifa_flags & IFF_LOOPBACK && ((struct sockaddr_in *)list->ifa_addr)->sin_addr.s_addr == htonl(INADDR_LOOPBACK);
  CHECK(found == 1 && if_nametoindex("lo") == 1);
}
