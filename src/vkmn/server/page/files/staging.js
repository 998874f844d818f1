// Sends tables and images to a temporary directory on the server, once for preview and import.

import { sendRequest, serverInfo } from "../shared/api.js";
import { getRelativePath } from "../shared/uploads.js";

const MAX_CHUNK_BYTES = 8_000_000;
const IMAGE_PATTERN = /\.(jpe?g|png|webp|hei[cf]|avif|gif|tiff?|bmp|ppm)$/i;
const TABLE_PATTERN = /\.(csv|tsv|xls[xm]?|ods|json|jsonl|ndjson|ttl|turtle|nt|ntriples|zip|gz)$/i;
// Hidden files, and the lock files of Microsoft Office.
const HIDDEN_PATTERN = /(^|\/)(\.|~\$|__MACOSX\/)/;

/** A file that was chosen by itself is a table whatever its extension, unless it is an image. */
export function classifyFiles(files) {
  const groups = { tables: [], images: [], ignored: [] };
  for (const file of files) {
    const path = getRelativePath(file);
    if (HIDDEN_PATTERN.test(path)) continue;
    if (IMAGE_PATTERN.test(path)) groups.images.push(file);
    else if (TABLE_PATTERN.test(path) || path === file.name) groups.tables.push(file);
    else groups.ignored.push(file);
  }
  return groups;
}

const sumSizes = (files) => files.reduce((totalBytes, file) => totalBytes + file.size, 0);

/** The server enforces the same limits, but only after it has received the earlier files. */
function validateLimits(files) {
  const { staged_files, staged_bytes, archive_bytes, upload_bytes } = serverInfo.limits;
  if (files.length > staged_files || sumSizes(files) > staged_bytes) {
    const limit = `${staged_files.toLocaleString("en")} files and ${staged_bytes / 1e6} MB`;
    throw new Error(`An upload is limited to ${limit}. Send less at a time.`);
  }
  for (const { name, size } of files) {
    const maxBytes = /\.zip$/i.test(name) ? archive_bytes : upload_bytes;
    if (size > maxBytes) {
      throw new Error(`${name} is over the limit of ${maxBytes / 1e6} MB for one file.`);
    }
  }
}

async function readChunk(file, offset, byteCount) {
  try {
    return new Blob([await file.slice(offset, offset + byteCount).arrayBuffer()]);
  } catch {
    throw new Error(`${file.name} cannot be read, or has changed. Choose it again.`);
  }
}

/**
 * Returns the upload's id. Aborting `signal`, at any time, deletes the upload from the server.
 * `onProgress` receives the fraction of bytes sent and the index of the current file.
 */
export async function stageFiles(files, signal, onProgress) {
  validateLimits(files);
  const query = await sendRequest("POST", "/upload");
  // If this request fails, the server deletes the upload when it expires.
  const deleteUpload = () =>
    sendRequest("DELETE", "/upload", { query, keepalive: true }).catch(() => {});
  if (signal.aborted) deleteUpload();
  signal.addEventListener("abort", deleteUpload);

  const chunkBytes = Math.min(MAX_CHUNK_BYTES, Math.floor(serverInfo.limits.upload_bytes / 2));
  const totalBytes = sumSizes(files) || 1;
  let sentBytes = 0;
  for (const [index, file] of files.entries()) {
    for (let offset = 0; offset === 0 || offset < file.size; offset += chunkBytes) {
      onProgress(sentBytes / totalBytes, index);
      const chunk = await readChunk(file, offset, chunkBytes);
      const form = { path: getRelativePath(file), size: file.size, offset, chunk };
      await sendRequest("POST", "/upload/file", { query, form, signal });
      sentBytes += chunk.size;
    }
  }
  return query.id;
}
