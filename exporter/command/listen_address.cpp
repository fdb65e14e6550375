#include "exporter/command/listen_address.hpp"

#include <netdb.h>
#include <sys/socket.h>

#include <array>
#include <cerrno>
#include <memory>
#include <stdexcept>

#include "base/text.hpp"
#include "os/file.hpp"

namespace pinledger::exporter {

ListenAddress check_listen_address(const std::string& text) {
  const auto refusal = [&](std::string_view reason) {
    return std::runtime_error(concat("can't listen on ", in_quotes(text), ": ", reason));
  };
  const std::size_t colon = text.rfind(':');
  const auto port = parse_number<std::uint16_t>(std::string_view(text).substr(colon + 1));
  if (colon == std::string::npos || !port) {
    throw refusal("write HOST:PORT, such as 127.0.0.1:19400, or :19400 for every interface");
  }
  std::string host = colon == 0 ? "0.0.0.0" : text.substr(0, colon);
  if (host == "localhost") host = "127.0.0.1";
  if (host.starts_with('[') && host.ends_with(']')) host = host.substr(1, host.size() - 2);

  addrinfo hints{};
  hints.ai_socktype = SOCK_STREAM;
  addrinfo* found = nullptr;
  if (const int error =
          ::getaddrinfo(host.c_str(), std::to_string(*port).c_str(), &hints, &found)) {
    throw refusal(::gai_strerror(error));
  }
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> address(found, ::freeaddrinfo);

  const os::File socket(::socket(address->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0));
  const int on = 1;
  if (!socket || ::setsockopt(socket.descriptor(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) != 0 ||
      ::bind(socket.descriptor(), address->ai_addr, address->ai_addrlen) != 0) {
    throw refusal(
        errno == EADDRINUSE
            ? "the port is already in use. Is pinledger running? Or choose another with --listen"
            : describe_errno(errno));
  }
  std::array<char, NI_MAXHOST> numeric{};
  ::getnameinfo(address->ai_addr, address->ai_addrlen, numeric.data(), numeric.size(), nullptr, 0,
                NI_NUMERICHOST);
  const bool ipv6 = address->ai_family == AF_INET6;
  return {concat(ipv6 ? "[" : "", numeric.data(), ipv6 ? "]" : ""), *port};
}

}  // namespace pinledger::exporter
