// File input: file chooser, camera capture, drag and drop, and clipboard.

import { serverInfo, validateUploadSize } from "./api.js";
import { $, h, renderButton } from "./dom.js";
import { showErrorToast } from "./edits.js";
import { renderIcon } from "./icons.js";

export const IMAGE_FILE_TYPES = "image/*,.heic,.heif";

/** Returns a button and the hidden file input that it opens. */
export function renderFileButton(label, onFiles, { className, ...inputAttributes } = {}) {
  const input = h("input", { type: "file", hidden: true, ...inputAttributes });
  input.addEventListener("change", () => {
    if (input.files.length) onFiles([...input.files]);
    input.value = ""; // Otherwise selecting the same file again fires no `change` event.
  });
  return [renderButton(label, () => input.click(), { class: className }), input];
}

export const renderCameraButton = (onFiles, className = "") =>
  renderFileButton([renderIcon("camera"), "Take a photo"], onFiles, {
    accept: "image/*",
    capture: "environment",
    className: `touch-only ${className}`,
  });

/** Copies `file`, since browsers refuse to upload a File that has been modified on disk. */
export async function readIntoMemory(file) {
  validateUploadSize([file]);
  try {
    return new File([await file.arrayBuffer()], file.name ?? "photo");
  } catch {
    throw new Error(`${file.name} cannot be read. Choose it again.`);
  }
}

const droppedPaths = new WeakMap();

/** Returns the path of `file` from the chosen or dropped directory, or else its name. */
export const getRelativePath = (file) =>
  droppedPaths.get(file) ?? (file.webkitRelativePath || file.name);

/** Appends the files under the FileSystemEntry `entry` to `files`, except hidden ones. */
async function collectFiles(entry, files) {
  if (entry.name.startsWith(".")) return;
  if (files.length > serverInfo.limits.staged_files) {
    throw new Error("That directory has too many files. Choose a smaller one.");
  }
  if (entry.isFile) {
    const file = await new Promise((resolve, reject) => entry.file(resolve, reject));
    droppedPaths.set(file, entry.fullPath.slice(1));
    files.push(file);
    return;
  }
  const reader = entry.createReader();
  const readBatch = () => new Promise((resolve, reject) => reader.readEntries(resolve, reject));
  for (let batch = await readBatch(); batch.length; batch = await readBatch()) {
    for (const child of batch) await collectFiles(child, files);
  }
}

async function listDroppedFiles({ items, files }) {
  // `items` and `files` are emptied when the event handler returns.
  const entries = [...items].map((item) => item.webkitGetAsEntry()).filter(Boolean);
  if (!entries.some((entry) => entry.isDirectory)) return [...files];
  const collectedFiles = [];
  for (const entry of entries) await collectFiles(entry, collectedFiles);
  if (!collectedFiles.length) throw new Error("That directory is empty.");
  return collectedFiles;
}

const fileHandlers = new WeakMap();

/** `onFiles` receives dropped or pasted files while `element` is the active view or dialog. */
export const registerFileHandler = (element, onFiles) => fileHandlers.set(element, onFiles);

const getActiveFileHandler = () => fileHandlers.get($("dialog") ?? $("main > *"));
const setDragging = (isDragging) => document.body.classList.toggle("dragging", isDragging);

addEventListener("dragover", (event) => {
  if (!event.dataTransfer.types.includes("Files")) return;
  event.preventDefault(); // By default, the browser navigates to a dropped file.
  event.dataTransfer.dropEffect = getActiveFileHandler() ? "copy" : "none";
  setDragging(Boolean(getActiveFileHandler()));
});
addEventListener("dragleave", (event) => event.relatedTarget || setDragging(false));
addEventListener("drop", (event) => {
  setDragging(false);
  if (!event.dataTransfer.files.length) return;
  event.preventDefault();
  const onFiles = getActiveFileHandler();
  if (onFiles) listDroppedFiles(event.dataTransfer).then(onFiles, showErrorToast);
});
addEventListener("paste", (event) => {
  const { files, types } = event.clipboardData;
  // Spreadsheet applications put copied cells on the clipboard as both text and an image.
  const isTextPaste = types.includes("text/plain") && document.activeElement.matches("input");
  if (!files.length || isTextPaste) return;
  event.preventDefault();
  getActiveFileHandler()?.([...files]);
});
