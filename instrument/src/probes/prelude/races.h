/* Sends ThreadSanitizer's reports to the run's folder, once the unit is registered. */
static void __vali_report_to(const char *) __attribute__((__weakref__("__sanitizer_set_report_path")));

__attribute__((__constructor__(102))) static void __vali_direct_reports(void) {
  const char *__path = __vali_u.runtime ? __vali_u.runtime->races() : 0;
  if (__path && __vali_report_to) __vali_report_to(__path);
}
