#include "os/fork.hpp"

#include <pthread.h>

namespace pinledger::os {

namespace {

constinit std::atomic<std::uint64_t> forks_started{0};
constinit std::atomic<std::uint64_t> forks_finished{0};
constinit std::mutex gate;
constinit UninheritedFile* uninherited_files = nullptr;  // under the gate

}  // namespace

void close_uninherited_files() {
  for (UninheritedFile* entry = uninherited_files; entry != nullptr; entry = entry->next_) {
    entry->close();
  }
}

namespace {

void before_fork() {
  gate.lock();
  ++forks_started;
}

void after_fork() {
  ++forks_finished;
  gate.unlock();
}

void in_child() {
  close_uninherited_files();
  after_fork();
}

// Ahead of the static constructors of a program that links these objects.
[[gnu::constructor(101)]] void watch_forks() { pthread_atfork(before_fork, after_fork, in_child); }

}  // namespace

ForkWatch::ForkWatch() noexcept : forks_finished_(forks_finished) {}

bool ForkWatch::saw_fork() const noexcept { return forks_started != forks_finished_; }

std::unique_lock<std::mutex> delay_forks() { return std::unique_lock(gate); }

UninheritedFile::UninheritedFile(const std::string& path, int flags)
    : UninheritedFile([&path, flags] { return File::open(path, flags); }) {}

UninheritedFile::UninheritedFile(const std::function<File()>& open) {
  const auto lock = delay_forks();
  file_ = open();
  if (file_) id_ = file_.status().value_or(FileStatus{}).id;
  next_ = std::exchange(uninherited_files, this);
}

bool UninheritedFile::is_intact() const noexcept {
  const auto status = file_ ? file_.status() : std::nullopt;
  return status && status->id == id_;
}

void UninheritedFile::close() noexcept {
  if (!is_intact()) file_.forget();
  file_ = File();
}

UninheritedFile::~UninheritedFile() {
  const auto lock = delay_forks();
  UninheritedFile** link = &uninherited_files;
  while (*link != this) link = &(*link)->next_;
  *link = next_;
  close();
}

}  // namespace pinledger::os
