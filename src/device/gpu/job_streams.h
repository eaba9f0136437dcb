// The streams of one GPU that all jobs share, each with scratch memory of its own. Thread-safe.
//
// A call borrows a stream and leaves nothing queued on it, so with several streams one call's
// copies overlap another's kernels.
#pragma once

#include <atomic>
#include <deque>
#include <mutex>

namespace pgexact {

template <class Stream, class Scratch>
class JobStreams {
 public:
  struct JobStream : Stream, Scratch {
    using Stream::Stream;

    std::mutex borrowed;
  };

  // The stream is the holder's alone for as long as the lock lives.
  struct Loan {
    std::unique_lock<std::mutex> lock;
    JobStream& stream;
  };

  // Keeps the scratch memory between calls. That memory is freed when the last user is destroyed,
  // which must not happen in a thread that holds a loan.
  class User {
   public:
    explicit User(JobStreams& owner) : owner_(owner) { ++owner_.users_; }
    ~User() {
      if (--owner_.users_ > 0) return;
      for (JobStream& stream : owner_.streams_) {
        const std::lock_guard lock(stream.borrowed);
        static_cast<Scratch&>(stream) = {};
      }
    }
    User(const User&) = delete;
    User& operator=(const User&) = delete;

   private:
    JobStreams& owner_;
  };

  // Each stream is made from the same arguments.
  template <class... Arguments>
  explicit JobStreams(size_t count, Arguments&&... arguments) {
    for (size_t i = 0; i < count; ++i) streams_.emplace_back(arguments...);
  }

  // Takes the first idle stream, or else waits for one.
  Loan borrow() {
    for (JobStream& stream : streams_) {
      if (std::unique_lock lock(stream.borrowed, std::try_to_lock); lock)
        return {std::move(lock), stream};
    }
    JobStream& stream = streams_[next_++ % streams_.size()];
    return {std::unique_lock(stream.borrowed), stream};
  }

 private:
  std::deque<JobStream> streams_;
  std::atomic<size_t> next_ = 0;
  std::atomic<size_t> users_ = 0;
};

}  // namespace pgexact
