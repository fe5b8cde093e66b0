/** What is wrong with an image, or with the place that it comes from. `obtainImage` puts the image's name before it. */
export class ImageError extends Error {
  override name = 'ImageError'
}
