// Runs before the page is drawn, so that the other theme never flashes.
document.documentElement.dataset.theme = localStorage.getItem("theme") ?? "";
