// Runs before the page is drawn, so that neither the other theme nor another zone's times ever flash.
document.documentElement.dataset.theme = localStorage.getItem("theme") ?? "";
{
  const zone = Intl.DateTimeFormat().resolvedOptions().timeZone;
  const shown = document.documentElement.dataset.zone || "UTC";
  const cookie = `spanfold_zone=${encodeURIComponent(zone)}`;
  document.cookie = `${cookie}; path=/; max-age=31536000; samesite=lax`;
  // The sign-in page shows no times, and may be the reply to a form.
  if (zone !== shown && document.cookie.includes(cookie) && location.pathname !== "/sign-in") location.reload();
}
