// A user of libpinledger.so that a test drives. It reads a command a line, and answers each with
// "ok" or "STATUS: message". Warnings are dropped.
//
//   pool OPTIONS | alloc BYTES [TAG] | free | trim | publish | pin FILE | gpu NUMBER | name NAME
//   | region BYTES OPTIONS | poke CHARACTER, which writes the region's last byte
//   | fork, which starts a child that ends with this process
#include <fcntl.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <boost/interprocess/file_mapping.hpp>
#include <boost/interprocess/mapped_region.hpp>
#include <csignal>
#include <iostream>
#include <list>
#include <sstream>

#include "pinledger/pinledger.hpp"
#include "programs/select_gpu.hpp"

namespace {

namespace ipc = boost::interprocess;

class Puppet {
 public:
  void obey(const std::string& verb, const std::string& argument) {
    if (verb == "pool") {
      pool_ = std::make_unique<pinledger::Pool>(pinledger::parse_options(argument));
    } else if (verb == "alloc") {
      const std::size_t space = argument.find(' ');
      const auto tag =
          pool_->tag(space < argument.size() ? argument.substr(space + 1) : "untagged");
      blocks_.push_back(pool_->allocate(std::stoull(argument), tag));
    } else if (verb == "free") {
      blocks_.pop_back();
    } else if (verb == "trim") {
      pool_->trim();
    } else if (verb == "publish") {
      pool_->publish();
    } else if (verb == "pin") {
      region_ = {ipc::file_mapping(argument.c_str(), ipc::read_write), ipc::read_write};
      range_ = pool_->pin(region_.get_address(), region_.get_size(), pool_->tag("shared"));
    } else if (verb == "gpu") {
      select_gpu(std::stoi(argument));
    } else if (verb == "region") {
      own_region_ = {*pool_, std::stoull(argument), {}, argument.substr(argument.find(' '))};
    } else if (verb == "poke") {
      own_region_.as<char>().back() = argument.at(0);
    } else if (verb == "fork") {
      if (::fork() == 0) ::_exit(::prctl(PR_SET_PDEATHSIG, SIGKILL) + ::pause());
    } else if (verb == "name") {
      ::prctl(PR_SET_NAME, argument.c_str());
    } else {
      throw pinledger::Error(PINLEDGER_INVALID_ARGUMENT, "no such command: " + verb);
    }
  }

 private:
  std::unique_ptr<pinledger::Pool> pool_;
  std::list<pinledger::Buffer> blocks_;
  ipc::mapped_region region_;
  pinledger::PinnedRange range_;
  pinledger::Region own_region_;
};

}  // namespace

int main() try {
  pinledger::set_log_handler([](std::string_view /*line*/) {});
  Puppet puppet;
  for (std::string verb, argument; std::cin >> verb && std::getline(std::cin, argument);) {
    try {
      puppet.obey(verb, argument.erase(0, 1));
      std::cout << "ok" << std::endl;
    } catch (const pinledger::Error& error) {
      std::cout << pinledger_status_name(error.status()) << ": " << error.what() << std::endl;
    }
  }
} catch (const std::exception& error) {
  std::cout << error.what() << '\n';
  return 1;
}
