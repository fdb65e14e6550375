#include <csignal>
#include <iostream>

#include <prometheus/exposer.h>

#include "exporter/command/commands.hpp"
#include "exporter/command/listen_address.hpp"
#include "exporter/command/site_names.hpp"
#include "exporter/scraper.hpp"
#include "ledger/layout.hpp"

namespace pinledger::exporter {

int serve(const os::System& system, const std::string& listen) {
  // Blocked before any thread starts, so that only the wait below takes them.
  sigset_t stop;
  sigemptyset(&stop);
  sigaddset(&stop, SIGINT);
  sigaddset(&stop, SIGTERM);
  pthread_sigmask(SIG_BLOCK, &stop, nullptr);

  ListenAddress address = check_listen_address(listen);
  const auto scraper =
      std::make_shared<Scraper>(system, ledger::directory(), Scraper::Residency::read_in_background,
                                std::nullopt, remembering_namer(system));
  // A stalled client holds a thread until the timeout, so there are many, and it is short.
  prometheus::Exposer exposer(std::vector<std::string>{
      "listening_ports", address.text(), "num_threads", "32", "request_timeout_ms", "2000"});
  exposer.RegisterCollectable(scraper);
  address.port = exposer.GetListeningPorts().at(0);
  std::cerr << "pinledger: serving http://" + address.text() + "/metrics\n";

  int signal = 0;
  sigwait(&stop, &signal);
  return 0;
}

}  // namespace pinledger::exporter
