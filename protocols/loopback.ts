/** Whether a host, as an address or a URL spells it, is this machine's loopback, where no network sees the traffic. */
export function isLoopback(host: string): boolean {
  return /^(localhost\.?|127(\.\d{1,3}){3}|::1|\[::1\])$/i.test(host)
}
