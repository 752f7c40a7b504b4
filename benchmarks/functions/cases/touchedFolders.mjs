/**
 * The top-level folders that a commit touches.
 * @param {string[]} paths
 * @returns {Set<string>}
 */
export function touchedFolders(paths) {
  const folders = new Set(paths.filter((path) => path.includes("/")).map((path) => path.split("/")[0]));
  console.log(`${paths.length} files in ${folders.size} folders`);
  return folders;
}
