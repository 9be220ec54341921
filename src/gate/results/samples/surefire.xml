<?xml version="1.0" encoding="UTF-8"?>
<testsuite xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance" xsi:noNamespaceSchemaLocation="https://maven.apache.org/surefire/maven-surefire-plugin/xsd/surefire-test-report.xsd" name="ReefTest" time="0" tests="3" errors="0" skipped="1" failures="1">
  <testcase name="needsAPrinter" classname="ReefTest" time="0">
    <failure message="no &lt;printer&gt; &amp; no paper" type="java.lang.AssertionError"><![CDATA[java.lang.AssertionError: no <printer> & no paper
	at ReefTest.needsAPrinter(ReefTest.java:4)
]]></failure>
  </testcase>
  <testcase name="keepsTwo" classname="ReefTest" time="0"/>
  <testcase name="later" classname="ReefTest" time="0">
    <skipped/>
  </testcase>
</testsuite>