export type { SoftwareRequest, Written } from '../../../documents/drafts/software-request.ts'
