/* In C++, a call's site is a temporary of this type. Its destructor takes the site off the list of pending
 * calls, even if the call throws. */
namespace {
struct __vali_guard : __vali_call {
  __attribute__((__always_inline__)) __vali_guard(const __vali_call *__from, unsigned long __to, unsigned __number) {
    __vali_push(this, __from, __to, __number);
  }
  __attribute__((__always_inline__)) ~__vali_guard() { __vali_pop(this); }
};
}
