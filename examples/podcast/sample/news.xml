<?xml version="1.0" encoding="utf-8"?>
<rss version="2.0">
  <channel>
    <title>The Saltmere Courier</title>
    <link>https://courier.example.com/</link>
    <description>News from an invented coast.</description>
    <item>
      <title>Night ferry returns to Gull Holm</title>
      <guid>https://courier.example.com/night-ferry</guid>
      <description>The night ferry between Saltmere and Gull Holm sails again from Friday, after two
      winters without it. It leaves the quay at eleven, and bicycles travel free.</description>
    </item>
    <item>
      <title>Ottery Weir gets a fish ladder</title>
      <guid>https://courier.example.com/fish-ladder</guid>
      <description>Fourteen stone pools now lead around Ottery Weir. The river trust counted sixty
      trout above the weir in the first week, where it had counted none for a decade.</description>
    </item>
    <item>
      <title>Market clock is right again</title>
      <guid>https://courier.example.com/market-clock</guid>
      <description>The clock over Brackenford market, seven minutes slow since a storm in spring, has
      been mended. The cause was a jackdaw's nest behind the north face.</description>
    </item>
  </channel>
</rss>
