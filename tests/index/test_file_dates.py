import pytest

from index.facts.dates import TEXT_READ, date_in_name, date_in_text

NAMES = {
    "IMG-20240316-WA0002.jpg": "2024-03-16",
    "VID_20250419_101500.mp4": "2025-04-19T10:15:00",
    "IMG20230305101500.jpg": "2023-03-05T10:15:00",
    "Screenshot 2024-01-18 at 7.02.11\u202fPM.png": "2024-01-18T19:02:11",
    "Screenshot_2024-01-18-19-02-11-123_com.app.jpg": "2024-01-18T19:02:11",
    "Bildschirmfoto 2024-01-18 um 19.02.11.png": "2024-01-18T19:02:11",
    "signal-2023-06-01-101530.jpg": "2023-06-01T10:15:30",
    "20241004-1245.eml": "2024-10-04T12:45:00",
    "Statement_20240528.pdf": "2024-05-28",
    "Statement_2024-05-01_2024-05-31.pdf": "2024-05-01",
    "2023-03-05 1200 words.md": "2023-03-05",
    "Scan 5 Mar 2023.pdf": "2023-03-05",
    "Scan Mar 5, 2023 at 10.15.pdf": "2023-03-05T10:15:00",
    "Scan 25-03-2023.pdf": "2023-03-25",
    "Scan 03-05-2023.pdf": "2023",
    "Rechnung 05.03.23.pdf": "2023-03-05",
    "23.03.05 회의.txt": "2023-03-05",
    "2023年3月5日 会议.docx": "2023-03-05",
    "2023년 3월.pdf": "2023-03",
    "2024-03.pdf": "2024-03",
    "03-2024.pdf": "2024-03",
    "Statement_202405.pdf": "2024-05",
    "2022-08 Scotland": "2022-08",
    "March 2023.pdf": "2023-03",
    "payslip_March2023.pdf": "2023-03",
    "2023 März.pdf": "2023-03",
    "счёт за март 2023.pdf": "2023-03",
    "Tax return 2021.pdf": "2021",
    "Tax 2011-12.pdf": "2011",
    "MacBook Pro 2019.pdf": "2019",
}
UNDATED_NAMES = [
    "VM_88412975.pdf", "IMG_2021.JPG", "DSC_2019.NEF", "IMG_2019_03.jpg", "doc00412.pdf", "Scan_2013.pdf", "20101234.pdf",
    "Invoice 2019.pdf", "INV-2023-0412.pdf", "app-1.2.10.zip", "ubuntu-22.04.10.iso", "23-03-05 notes.txt",
    "wallpaper 1920x1080.png", "20190512-ab12-4c3d-8e9f-0123456789ab.jpg", "2012.03456v2.pdf", "2019-2021.xlsx",
    "2023-02-30.md", "",
]  # fmt: skip
TEXTS = {
    "Due date 14 Sep 2023\nBill date 31 Aug 2023\nPeriod 01 Aug 2023 to 30 Aug 2023": "2023-08-31",
    "Last statement date 28 April 2024\nStatement date: May 28, 2024": "2024-05-28",
    "Date of birth: 2 May 1980\nDate of issue:\n7 June 2019": "2019-06-07",
    "**Invoice date:** 2024-06-05": "2024-06-05",
    "Invoice date   Due date\n13/03/2024   30/03/2024\nTotal 12.00": "2024-03-13",
    "Due date:\nInvoice date:\n30/03/2024\n13/03/2024": "2024-03-13",
    "Invoice no  Invoice date  Amount\n4471  13/03/2024  12": "2024-03-13",
    "Fälligkeitsdatum: 19.03.2023\nRechnungsdatum: 05.03.2023": "2023-03-05",
    "Date de facture : 1er août 2022": "2022-08-01",
    "Fecha de emisión: 5 de marzo de 2023": "2023-03-05",
    "Дата выдачи: 5 марта 2023 г.": "2023-03-05",
    "請求書\n発行日：2023年3月5日\n支払期限：2023年4月30日": "2023-03-05",
    "생년월일: 2015년 1월 2일\n발급일: 2023년 3월 5일": "2023-03-05",
    "---\ndate: 2024-09-07\n---\nA walk.": "2024-09-07",
    "3 Mill Lane\nWest End\n\n6 April 2024\n\nDear Sir, on 2 March 2024 you came.": "2024-04-06",
    "Berlin, den 5. März 2023\n\nSehr geehrte Frau Roth,": "2023-03-05",
    "CORNER SHOP\n19/10/2018 8:49:59 PM #01\nTOTAL 60.30": "2018-10-19T20:49:59",
    "PART 11-22-31\n19-09-17 15:39 T3\nTOTAL 15.90": "2017-09-19T15:39:00",
    # The order of day and month needs evidence.
    "Pay date 03/04/2023": "2023",
    "Pay date 03/04/2023\nNet $20.00": "2023",
    "Pay date 03/04/2023\nNet £20.00": "2023-04-03",
    "Bristol BS9 9ZZ\nPay date 03/04/2023": "2023-04-03",
    "Pay date 03.04.2023": "2023-04-03",
    "Pay date 03/04/2023\nDue 03/18/2023": "2023-03-04",
    "Pay date 03/04/2023\nDue 18/04/2023": "2023-04-03",
    "Austin, TX 78701\nPay date 03/04/2023": "2023-03-04",
    "Austin, TX 78701\nPay date 03/04/2023\nNet €20": "2023",
    "Fecha: 03/04/2023": "2023-04-03",
}
UNDATED_TEXTS = [
    "Due date: 14 September 2023\nTotal 12.00",
    "Date of birth\n2 May 1980",
    "Expiry date 03/12/2029",
    "Period of cover 10 October 2022 to 9 October 2023\nTotal £410.00",
    "The treaty was signed on 28 June 1919 in the Hall of Mirrors.",
    "We paid a total of 12.50 on 13 May 2023 for the ferry and the bus.",
    "# 1 May 2024\nRain.\n# 2 May 2024\nSun.\n# 3 May 2024\nRain.",
    "13/01/2024, 19:23 - Tom: hello\n14/01/2024, 17:56 - Irina: hi",
    "Version 1.2.10",
    "word " * TEXT_READ + "\nInvoice date 5 June 2024",
    "",
]


@pytest.mark.parametrize(("name", "wanted"), [*NAMES.items(), *dict.fromkeys(UNDATED_NAMES).items()])
def test_date_in_name(name, wanted):
    assert date_in_name(name) == wanted


@pytest.mark.parametrize(
    ("text", "wanted"),
    [*TEXTS.items(), *dict.fromkeys(UNDATED_TEXTS).items()],
    ids=lambda value: str(value)[:30],
)
def test_date_in_text(text, wanted):
    assert date_in_text(text) == wanted
