/** It clears its timer, which would otherwise wake the worker once more for every short task. */
export function settlesWithin(promise: Promise<unknown>, ms: number): Promise<boolean> {
  return new Promise((resolve) => {
    const timer = setTimeout(resolve, ms, false)
    void promise.then(() => resolve(true)).then(() => clearTimeout(timer))
  })
}
